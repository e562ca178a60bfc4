import {
  type AgentHost,
  Code,
  ConnectError,
  errorReason,
  type Otherwise,
  type ResumableSession,
} from "@agenthost/client";

import { CALL_TIMEOUT_MS, describeError, randomId } from "../kit.js";
import { ownName } from "./names.js";
import { agentRoute, go, route } from "./route.js";
import { Saved } from "./saved.js";
import { Store } from "./store.js";

/** The fields of GetOrCreate that the page sets. With no `agentId` it opens a shell. */
export interface LaunchRequest {
  workspaceId: string;
  agentId: string;
  definitionId?: string;
  cwd?: string;
  name?: string;
  model?: string;
  worktree?: string;
  policy?: { allow: string[]; deny: string[]; otherwise: Otherwise };
  acp?: boolean;
  keepShell?: boolean;
  trustWorkspace?: boolean;
  reuseKey?: string;
  resumeSessionId?: string;
}

export interface Launch {
  readonly id: string;
  readonly request: LaunchRequest;
  readonly startedAt: number;
  /** Unset while it is under way. */
  readonly failure?: { message: string; reason?: string };
}

const UNDER_WAY_ITEM = "launches-1";

/**
 * The folder from which a removed worktree can be made again. That is known only where the workspace is the main
 * checkout: one that began in another checkout would get the wrong branch's files.
 */
function launchedFrom(workspaceId: string, worktree: string, cwd: string): string | undefined {
  const repository = worktree.slice(0, worktree.lastIndexOf("/.agenthost/worktrees/"));
  const folder = cwd.replace(worktree, () => repository);
  return [repository, folder].includes(workspaceId) ? folder : undefined;
}

export function launchName({ agentId, name, worktree }: LaunchRequest): string {
  return agentId ? ownName({ agentId, name, branch: worktree }) : "a shell";
}

/** Launches that this page began. They go on while a person works elsewhere, and a failure stays until it is dismissed. */
export class Launches {
  readonly underWay = new Store<readonly Launch[]>([]);
  readonly failed = new Saved<readonly Launch[]>("failed-launches-1", []);
  onFailure: ((launch: Launch) => void) | undefined;
  readonly #host: AgentHost;
  readonly #onOpened: (workspaceId: string) => void;

  constructor(host: AgentHost, onOpened: (workspaceId: string) => void) {
    this.#host = host;
    this.#onOpened = onOpened;
  }

  /** After a reload, the same request joins the launch that the host went on with. */
  rejoin(): void {
    const earlier = JSON.parse(sessionStorage.getItem(UNDER_WAY_ITEM) ?? "[]") as Launch[];
    for (const launch of earlier) if (!this.underWay.value.some(({ id }) => id === launch.id)) void this.#run(launch);
  }

  /** Starts a further agent, even where one like it runs. It shows the progress, unless the person has left `from`. */
  begin(request: LaunchRequest, from = route.value): void {
    const { workspaceId, agentId, name, worktree, resumeSessionId } = request;
    const isPlain = agentId && !name && !worktree && !resumeSessionId;
    const others = [...this.#host.mirror.bindings(workspaceId), ...this.underWay.value.map((it) => it.request)];
    // The first has no key, so that `agenthost ask` finds it.
    const hasTwin = others.some((other) => other.workspaceId === workspaceId && other.agentId === agentId);
    const reuseKey = isPlain && hasTwin ? `dashboard-${randomId()}` : "";
    const launch = { id: randomId(), request: { ...request, reuseKey }, startedAt: Date.now() };
    void this.#run(launch);
    if (route.value === from) go({ view: "launch", launch: launch.id });
  }

  /** Brings a conversation back with the name and the worktree that it had. */
  async resume(workspaceId: string, { agentId, definitionId, cwd, agentSessionId }: ResumableSession): Promise<void> {
    const from = route.value;
    const listed = this.#host.agents.listTurns({ agentSessionId, pageSize: 1 }, { timeoutMs: CALL_TIMEOUT_MS });
    // Without the history, it resumes with neither.
    const { name = "", branch = "", worktree = "", acp } = (await listed.catch(() => undefined))?.turns[0] ?? {};
    const isTaken = this.#host.mirror.bindings(workspaceId).some((binding) => binding.name === name);
    const place = branch ? { cwd: launchedFrom(workspaceId, worktree, cwd) ?? cwd, worktree: branch } : { cwd };
    this.begin(
      {
        workspaceId,
        agentId,
        definitionId,
        acp,
        ...place,
        name: isTaken ? "" : name,
        resumeSessionId: agentSessionId,
      },
      from,
    );
  }

  dismiss(id: string): void {
    this.failed.update((failed) => failed.filter((launch) => launch.id !== id));
  }

  async #run(launch: Launch): Promise<void> {
    const { id, request } = launch;
    this.#setUnderWay([...this.underWay.value, launch]);
    try {
      const opened = await withFreeConnection(() => this.#open(request));
      this.#onOpened(request.workspaceId);
      // Only the pane that shows this launch moves on. Nobody can be typing in it.
      if (opened && route.value.launch === id) go(agentRoute(opened), "replaceState");
    } catch (error) {
      if (isLeaving) return;
      const isLost = ConnectError.from(error).code === Code.Unavailable;
      const message = describeError(error) + (isLost ? " If the agent did start, it will be in the list." : "");
      const failed = { ...launch, failure: { message, reason: errorReason(error) } };
      this.failed.update((others) => [failed, ...others.filter((other) => other.id !== id)]);
      this.onFailure?.(failed);
    }
    this.#setUnderWay(this.underWay.value.filter((other) => other !== launch));
  }

  async #open(request: LaunchRequest): Promise<{ workspaceId: string; terminalId: string } | undefined> {
    const { workspaceId, cwd, agentId } = request;
    if (!agentId) return (await this.#host.terminals.createTerminal({ workspaceId, cwd })).terminal;
    return (await this.#host.agents.getOrCreate(request)).binding;
  }

  #setUnderWay(launches: readonly Launch[]): void {
    // A shell has no key, so asking again would open a second.
    sessionStorage.setItem(UNDER_WAY_ITEM, JSON.stringify(launches.filter(({ request }) => request.agentId)));
    this.underWay.set(launches);
  }
}

/** A reload cuts the call, which is no failure of the launch. */
let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));

/** A launch holds a connection until it ends. Two at a time, beside the three streams, leave one for other calls. */
async function withFreeConnection<Result>(call: () => Promise<Result>): Promise<Result> {
  if (!("locks" in navigator)) return call();
  const won = new AbortController();
  const tries = ["launch 1", "launch 2"].map((name) =>
    navigator.locks.request(name, { signal: won.signal }, () => {
      if (won.signal.aborted) return undefined;
      won.abort();
      return Promise.allSettled([call()]);
    }),
  );
  const outcomes = await Promise.all(tries.map((attempt) => attempt.catch(() => undefined)));
  const [outcome] = outcomes.find(Boolean) ?? [];
  if (outcome?.status === "fulfilled") return outcome.value;
  throw outcome?.reason;
}
