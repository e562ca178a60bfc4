import type { AgentHost } from "@agenthost/client";
import { createContext, useContext } from "react";

import { Ended } from "./ended.js";
import { Inbox } from "./inbox.js";
import { Launches } from "./launches.js";
import { ending, type Named, ownName, shortId, workspaceNames } from "./names.js";
import { Overview } from "./overview.js";
import { agentRoute, type Route } from "./route.js";
import { Store } from "./store.js";

/** An agent, live or not, as a binding, a turn or a question tells of it. */
export interface Someone extends Named {
  workspaceId: string;
  terminalId?: string;
  agentSessionId?: string;
  host?: string;
}

/** Everything that the page derives from the host. */
export class Model {
  readonly host: AgentHost;
  readonly overview: Overview;
  readonly ended: Ended;
  readonly inbox: Inbox;
  readonly launches: Launches;
  /** By workspace id. A new map also comes whenever an agent's name may have changed. */
  readonly names = new Store<ReadonlyMap<string, string>>(new Map());

  constructor(host: AgentHost) {
    this.host = host;
    this.overview = new Overview(host);
    this.ended = new Ended(host);
    this.inbox = new Inbox(host, this.ended);
    this.launches = new Launches(host, (workspaceId) => this.overview.refresh(workspaceId));
  }

  start(): () => void {
    const { overview, ended, inbox } = this;
    const rename = () => {
      const open = overview.groups.value.map(({ workspaceId }) => workspaceId);
      this.names.set(workspaceNames([...open, ...(ended.byWorkspace.value?.keys() ?? [])]));
    };
    const stops = [overview.groups.subscribe(rename), ended.byWorkspace.subscribe(rename)];
    stops.push(overview.start(), ended.start(), inbox.start());
    this.launches.rejoin();
    return () => stops.forEach((stop) => stop());
  }

  workspaceName(workspaceId: string): string {
    return this.names.value.get(workspaceId) ?? ending(workspaceId);
  }

  /** No other agent of its workspace has this name. */
  agentName(someone: Someone): string {
    const { workspaceId, terminalId = "", agentSessionId } = someone;
    const rows = this.overview.group(workspaceId)?.rows ?? [];
    const live = this.host.mirror.binding(workspaceId, terminalId) && rows.find((row) => row.terminalId === terminalId);
    if (live) return live.name;
    const name = ownName(someone);
    // The rows follow the mirror a moment later, so an agent that has just ended may still have its own.
    const isTaken = rows.some((row) => row.name === name && this.host.mirror.binding(workspaceId, row.terminalId));
    return isTaken ? `${name} · ${shortId(terminalId || (agentSessionId ?? ""))}` : name;
  }

  hostName({ workspaceId, host }: Someone): string {
    return host || (this.overview.group(workspaceId)?.host ?? "");
  }

  /** Such as "claude in api/web on build-box". */
  fullName(someone: Someone): string {
    const host = this.hostName(someone);
    return `${this.agentName(someone)} in ${this.workspaceName(someone.workspaceId)}${host && ` on ${host}`}`;
  }

  /** Where its conversation is: with the live agent that has it open, or else by itself. */
  routeTo({ workspaceId, terminalId, agentSessionId }: Someone): Route {
    const live = this.host.mirror
      .bindings(workspaceId)
      .find((it) => (agentSessionId ? it.agentSessionId === agentSessionId : it.terminalId === terminalId));
    if (live) return agentRoute(live);
    return {
      view: "conversation",
      workspace: workspaceId,
      ...(agentSessionId ? { session: agentSessionId } : { terminal: terminalId }),
    };
  }
}

export const ModelContext = createContext<Model | undefined>(undefined);

export function useModel(): Model {
  const model = useContext(ModelContext);
  if (!model) throw new Error("useModel works only inside the dashboard.");
  return model;
}
