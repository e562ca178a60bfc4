import { type AgentHost, Code, ConnectError, type ResumableSession } from "@agenthost/client";
import type { CallOptions } from "@connectrpc/connect";

import { describeError } from "../kit.js";
import { Errand } from "./errand.js";
import { Store } from "./store.js";

/** The host will not tell this sign-in, so there is no use in asking again. */
export function isRefusal(error: unknown): boolean {
  return [Code.PermissionDenied, Code.Unimplemented, Code.FailedPrecondition].includes(ConnectError.from(error).code);
}

/** The conversations that can be resumed, in every workspace, also in those that have nothing open. */
export class Ended {
  /** Latest first. Unset until the first reading. */
  readonly byWorkspace = new Store<ReadonlyMap<string, readonly ResumableSession[]> | undefined>(undefined);
  readonly problem = new Store<string | undefined>(undefined);
  readonly #host: AgentHost;
  readonly #due = new Set<string>();
  #isAllDue = true;

  constructor(host: AgentHost) {
    this.#host = host;
  }

  start(): () => void {
    const { mirror } = this.#host;
    const errand = new Errand((options) => this.#read(options));
    const stopStatus = mirror.onStatus(() => {
      this.#isAllDue = true;
      if (mirror.status.phase === "live") errand.soon();
    });
    const stopChanges = mirror.onChange(({ before, after }) => {
      const isSame = before?.agentSessionId === after?.agentSessionId && before?.unreachable === after?.unreachable;
      const workspaceId = (before ?? after)?.workspaceId;
      if (isSame || !workspaceId || mirror.status.phase !== "live") return;
      this.#due.add(workspaceId);
      errand.soon();
    });
    return () => [stopStatus, stopChanges, () => errand.stop()].forEach((stop) => stop());
  }

  async #read(options: CallOptions): Promise<boolean> {
    const [isAll, due] = [this.#isAllDue, [...this.#due]];
    this.#isAllDue = false;
    this.#due.clear();
    const lists = new Map(this.byWorkspace.value);
    let problem: string | undefined;
    try {
      for (const workspaceId of isAll ? new Set([...lists.keys(), ...(await this.#workspaceIds(options))]) : due) {
        // One host behind a gateway may be out of reach, which must not hide the others' conversations.
        await this.#host.agents.listResumable({ workspaceId }, options).then(
          ({ sessions }) => lists.set(workspaceId, sessions),
          (error: unknown) => {
            problem = describeError(error);
            if (!isRefusal(error)) this.#due.add(workspaceId);
          },
        );
      }
    } catch (error) {
      problem = describeError(error);
      this.#isAllDue = !isRefusal(error);
    }
    this.byWorkspace.set(lists);
    this.problem.set(problem);
    if (problem && (this.#isAllDue || this.#due.size > 0)) throw new Error(problem);
    return false;
  }

  async #workspaceIds(options: CallOptions): Promise<string[]> {
    const ids: string[] = [];
    let pageToken = "";
    do {
      const page = await this.#host.agents.listWorkspaces({ includeEnded: true, pageSize: 1000, pageToken }, options);
      ids.push(...page.workspaces.map(({ workspaceId }) => workspaceId));
      pageToken = page.nextPageToken;
    } while (pageToken);
    return ids;
  }
}
