import type { AgentHost } from "@agenthost/client";

import { Store } from "./store.js";

/** This tab speaks for all of the dashboard's tabs: it alone notifies. */
export const leading = new Store(false);

/**
 * A browser's six connections to a host are shared by all its tabs. So hidden tabs close their streams, except for
 * the leader, which goes on counting and notifying. Returns the undo.
 */
export function shareConnections(host: AgentHost): () => void {
  const stopped = new AbortController();
  const { signal } = stopped;
  const apply = () => (document.hidden && !leading.value ? host.pause() : host.resume());
  const lead = () => {
    if (signal.aborted) return;
    leading.set(true);
    apply();
    return new Promise((release) => signal.addEventListener("abort", release));
  };

  // Locks exist only on localhost and under TLS. The request is rejected by the abort below.
  if ("locks" in navigator) navigator.locks.request("leader", { signal }, lead).catch(() => undefined);
  else void lead();
  document.addEventListener("visibilitychange", apply, { signal });
  addEventListener("online", apply, { signal });
  apply();
  return () => {
    leading.set(false);
    stopped.abort();
  };
}
