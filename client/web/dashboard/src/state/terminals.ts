import type { AgentHost, Terminal } from "@agenthost/client";

import { CALL_TIMEOUT_MS } from "../kit.js";
import { Poller } from "./polling.js";

const INTERVAL_MS = 2000;
/** One terminal closed and another opened leave the count as it was, so each round also rereads a few in turn. */
const REREAD_EACH_ROUND = 3;

/** The open terminals. The mirror knows only those with an agent, so the rest are polled for. */
export class TerminalLists {
  /** Least recently read first. */
  readonly byWorkspace = new Map<string, readonly Terminal[]>();
  readonly #host: AgentHost;
  readonly #changed: (workspaceId: string) => void;
  readonly #suspect = new Set<string>();
  readonly #poller: Poller;

  constructor(host: AgentHost, changed: (workspaceId: string) => void) {
    this.#host = host;
    this.#changed = changed;
    // The banner tells of a lost host, and the next round tries again.
    this.#poller = new Poller(INTERVAL_MS, (signal) => this.#read(signal).catch(() => undefined));
  }

  refresh(workspaceId: string): void {
    this.#suspect.add(workspaceId);
    this.#poller.now();
  }

  stop(): void {
    this.#poller.stop();
  }

  async #read(signal: AbortSignal): Promise<void> {
    const options = { signal, timeoutMs: CALL_TIMEOUT_MS };
    const due = new Set([...this.#suspect, ...[...this.byWorkspace.keys()].slice(0, REREAD_EACH_ROUND)]);
    this.#suspect.clear();

    const gone = new Set(this.byWorkspace.keys());
    let pageToken = "";
    do {
      const page = await this.#host.agents.listWorkspaces({ pageSize: 1000, pageToken }, options);
      for (const { workspaceId, terminals } of page.workspaces) {
        gone.delete(workspaceId);
        if (terminals !== this.byWorkspace.get(workspaceId)?.length) due.add(workspaceId);
      }
      pageToken = page.nextPageToken;
    } while (pageToken);

    for (const workspaceId of gone) this.#set(workspaceId, []);
    for (const workspaceId of due) {
      if (gone.has(workspaceId)) continue;
      this.#set(workspaceId, (await this.#host.terminals.listTerminals({ workspaceId }, options)).terminals);
    }
  }

  #set(workspaceId: string, terminals: readonly Terminal[]): void {
    this.byWorkspace.delete(workspaceId);
    if (terminals.length > 0) this.byWorkspace.set(workspaceId, terminals);
    this.#changed(workspaceId);
  }
}
