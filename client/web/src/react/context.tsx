import { createContext, type ReactNode, useContext } from "react";

import type { AgentHost } from "../host.js";

const HostContext = createContext<AgentHost | undefined>(undefined);

/** Gives the hooks below it their host. Make `host` once, outside any render. */
export function AgentHostProvider({ host, children }: { host: AgentHost; children?: ReactNode }): ReactNode {
  return <HostContext.Provider value={host}>{children}</HostContext.Provider>;
}

export function useAgentHost(): AgentHost {
  const host = useContext(HostContext);
  if (!host) throw new Error("No host was found. Put <AgentHostProvider host={…}> above this component.");
  return host;
}
