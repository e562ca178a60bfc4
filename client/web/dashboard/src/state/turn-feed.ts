import { create } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import {
  type AgentHost,
  type Binding,
  type BindingChange,
  isTurnOpen,
  type Turn,
  type TurnFilter,
  TurnSchema,
} from "@agenthost/client";
import type { CallOptions } from "@connectrpc/connect";

import { describeError } from "../kit.js";
import { isRefusal } from "./ended.js";
import { Errand } from "./errand.js";
import { Store } from "./store.js";

/** The most turns that one reading takes. */
const MAX_TURNS = 5000;
const TOO_MANY = "Only the latest 5,000 turns are here. “agenthost log” has the others.";
const LATEST_TURNS = 50;
/** A turn can be listed a little after later ones are. */
const OVERLAP_MS = 2000;
/** The host lists a turn as ended once the agent's transcript is whole, which can take 24 s. */
const LONGEST_DELAY_MS = 30_000;
/** For more terminals than this, one long list is cheaper than a call for each. */
const MAX_SINGLE_READINGS = 8;
const ROUTINE_MS = 15_000;

export const timeOf = (time: Timestamp | undefined): number => (time ? timestampMs(time) : 0);

/** A terminal whose binding says that a turn has ended, until that turn is read. */
interface Expected {
  binding: Binding;
  until: number;
}

/**
 * Tells of every turn that ends, in any workspace, at least once. The host lists turns by when they began, so the
 * feed reads on from the latest that it knows, and goes back for those that were open.
 */
export class TurnFeed {
  /** Why turns may be missing. */
  readonly problem = new Store<string | undefined>(undefined);
  readonly #host: AgentHost;
  readonly #start: () => number;
  readonly #onEnded: (turns: Turn[], isFirst: boolean) => void;
  readonly #open = new Map<string, { terminalId: string; createdAt: number }>();
  readonly #expected = new Map<string, Expected>();
  /** When the latest known turn was created. Unset: read from the start. */
  #latest: number | undefined;
  #isFirst = true;

  /** `start` gives the time before which no turn is of interest. */
  constructor(host: AgentHost, start: () => number, onEnded: (turns: Turn[], isFirst: boolean) => void) {
    this.#host = host;
    this.#start = start;
    this.#onEnded = onEnded;
  }

  /** Every turn that was created before this has been told of. Unset while that is not known. */
  completeUntil(): number | undefined {
    if (this.#latest === undefined) return undefined;
    return [...this.#open.values()].reduce(
      (time, { createdAt }) => Math.min(time, createdAt),
      this.#latest - OVERLAP_MS,
    );
  }

  start(): () => void {
    const { mirror } = this.#host;
    const errand = new Errand((options) => this.#read(options));
    const readIfLive = () => mirror.status.phase === "live" && errand.soon();
    const stopStatus = mirror.onStatus(() => {
      // Hooks that found no host are applied late, with their own times.
      this.#latest = undefined;
      readIfLive();
    });
    const stopChanges = mirror.onChange((change) => this.#follow(change) && readIfLive());
    // No binding changes when a queued prompt is given up.
    const routine = setInterval(readIfLive, ROUTINE_MS);
    return () => [stopStatus, stopChanges, () => errand.stop(), () => clearInterval(routine)].forEach((stop) => stop());
  }

  /** Returns whether there is something to read. */
  #follow({ before, after }: BindingChange): boolean {
    if (!before) return false;
    if (before.unreachable && !after?.unreachable) this.#latest = undefined;
    else if (after?.turnsFinished === before.turnsFinished) return false;
    else if (after && after.turnsFinished > before.turnsFinished) {
      this.#expected.set(after.terminalId, { binding: after, until: Date.now() + LONGEST_DELAY_MS });
    } else if (!after) {
      const wasBusy = [...this.#open.values()].some(({ terminalId }) => terminalId === before.terminalId);
      if (wasBusy) this.#expected.set(before.terminalId, { binding: before, until: Date.now() + LONGEST_DELAY_MS });
    }
    return true;
  }

  async #read(given: CallOptions): Promise<boolean> {
    let absent = "";
    const onHeader = (headers: Headers) => void (absent ||= headers.get("agenthost-missing-hosts") ?? "");
    const options = { ...given, onHeader };
    const expected = new Map(this.#expected);
    const bindings = [...expected.values()].map(({ binding }) => binding);
    const isFresh = this.#latest === undefined;
    const since = this.#latest === undefined ? this.#start() : this.#latest - OVERLAP_MS;
    this.#latest ??= since;
    if (isFresh) this.problem.set(undefined);

    let turns: Turn[];
    try {
      turns = await this.#listNewAndOpen(since, expected, options);
      const missing = bindings.filter((binding) => !turns.some((turn) => isEndOf(binding, turn)));
      for (const binding of missing.slice(0, MAX_SINGLE_READINGS))
        turns.push(...(await this.#listLatest(binding, options)));
    } catch (error) {
      if (!isRefusal(error)) {
        if (isFresh) this.#latest = undefined;
        throw error;
      }
      this.problem.set(`What agents said cannot be shown. ${describeError(error)}`);
      turns = bindings.map(standIn);
    }

    for (const turn of turns) {
      const createdAt = timeOf(turn.createdAt);
      if (this.#latest !== undefined) this.#latest = Math.max(this.#latest, createdAt);
      if (isTurnOpen(turn)) this.#open.set(turn.turnId, { terminalId: turn.terminalId, createdAt });
      else this.#open.delete(turn.turnId);
    }
    // A gateway has left these hosts out, so the next reading begins anew.
    if (absent) {
      this.#latest = undefined;
      this.problem.set(`What happened on ${absent} is missing here until it answers.`);
    }
    const ended = turns.filter((turn) => !isTurnOpen(turn));
    for (const [terminalId, wait] of expected) {
      const isOver = Date.now() > wait.until || ended.some((turn) => isEndOf(wait.binding, turn));
      if (isOver && this.#expected.get(terminalId) === wait) this.#expected.delete(terminalId);
    }
    const isFirst = this.#isFirst;
    this.#isFirst = false;
    this.#onEnded(ended, isFirst);
    return this.#expected.size > 0;
  }

  /** The turns created `since`, and the older open ones of the `expected` terminals, or with none of all. */
  async #listNewAndOpen(since: number, expected: ReadonlyMap<string, unknown>, options: CallOptions): Promise<Turn[]> {
    const due = [...this.#open].filter(([, { terminalId, createdAt }]) => {
      return createdAt >= since || expected.size === 0 || expected.has(terminalId);
    });
    const older = due.map(([, open]) => open).filter(({ createdAt }) => createdAt < since);
    const everywhere = { terminalId: "", createdAt: since };
    const earliest = older.reduce((time, { createdAt }) => Math.min(time, createdAt), since);
    const readings =
      older.length > MAX_SINGLE_READINGS ? [{ ...everywhere, createdAt: earliest }] : [...older, everywhere];

    const turns: Turn[] = [];
    for (const { terminalId, createdAt } of readings) {
      // A time in whole milliseconds may be rounded up.
      const listed = await this.#list(
        { terminalId, since: timestampFromMs(createdAt - 1), pageSize: 500 },
        MAX_TURNS,
        options,
      );
      if (listed.length === MAX_TURNS) this.problem.set(TOO_MANY);
      turns.push(...listed);
    }
    // The host no longer has them, as with the history off.
    const listed = new Set(turns.map(({ turnId }) => turnId));
    for (const [turnId] of due) if (!listed.has(turnId)) this.#open.delete(turnId);
    return turns;
  }

  /** For a turn's end that the usual reading did not have: it began before the feed did, or is in no history. */
  async #listLatest(binding: Binding, options: CallOptions): Promise<Turn[]> {
    const turns = await this.#list({ terminalId: binding.terminalId, pageSize: LATEST_TURNS }, LATEST_TURNS, options);
    // With the history off, a turn leaves the list as it ends.
    const isLost = binding.turnsFinished > 0 && turns.every((turn) => isTurnOpen(turn) && !beganBy(binding, turn));
    return isLost ? [...turns, standIn(binding)] : turns;
  }

  async #list(filter: TurnFilter, most: number, options: CallOptions): Promise<Turn[]> {
    const turns: Turn[] = [];
    for await (const turn of this.#host.listTurns(filter, options)) if (turns.push(turn) >= most) break;
    return turns;
  }
}

/** The binding entered its state when its turn ended. The two times come from separate looks at the host's clock. */
const SAME_MOMENT_MS = 250;

function isEndOf(binding: Binding, turn: Turn): boolean {
  return turn.terminalId === binding.terminalId && timeOf(turn.endedAt) >= timeOf(binding.stateSince) - SAME_MOMENT_MS;
}

function beganBy(binding: Binding, turn: Turn): boolean {
  return Boolean(turn.startedAt) && timeOf(turn.startedAt) < timeOf(binding.stateSince);
}

/** What the binding alone tells of its latest turn. */
function standIn(binding: Binding): Turn {
  const { terminalId, workspaceId, agentId, agentSessionId, name, branch, host, detail, stateSince } = binding;
  const turnId = `${terminalId} ${timeOf(stateSince)}`;
  const who = { terminalId, workspaceId, agentId, agentSessionId, name, branch, host };
  return create(TurnSchema, { ...who, turnId, status: binding.lastTurnStatus, detail, endedAt: stateSince });
}
