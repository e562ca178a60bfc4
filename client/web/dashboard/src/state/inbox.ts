import { type AgentHost, RemovalReason, type ResumableSession, type Turn, TurnStatus } from "@agenthost/client";

import { describeOutcome, plainWords } from "../kit.js";
import type { Ended } from "./ended.js";
import { Saved } from "./saved.js";
import { Store } from "./store.js";
import { timeOf, TurnFeed } from "./turn-feed.js";

/** A turn that ended, or an agent that died. */
export interface News {
  readonly id: string;
  readonly workspaceId: string;
  /** Empty for a death, of which the host keeps only the conversation. */
  readonly terminalId: string;
  readonly agentSessionId: string;
  readonly agentId: string;
  readonly name?: string;
  readonly branch?: string;
  readonly host?: string;
  readonly status: TurnStatus | "died";
  readonly word: string;
  readonly prompt: string;
  readonly text: string;
  readonly createdAt: number;
  readonly at: number;
}

/** The unseen news of one conversation. */
export interface Thread {
  readonly key: string;
  /** Latest first. */
  readonly news: readonly [News, ...News[]];
}

/** What this browser has shown, in the host's time. It is all that the inbox stores. */
interface Seen {
  /** No turn that was created earlier is unseen. */
  listFrom: number;
  /** Nothing that ended earlier is unseen. */
  before: number;
  /** For each conversation, the end of its latest seen news. */
  threads: Record<string, number>;
}

const FIRST_VISIT_MS = 24 * 3_600_000;
/** News can reach the page this long after later news has. */
const LATE_MS = 60_000;
const EXCERPT = 600;
const MAX_NEWS_IN_THREAD = 100;
const DEATHS = [RemovalReason.PROCESS_EXITED, RemovalReason.SHELL_RETURNED, RemovalReason.TERMINAL_EXITED];

export const threadKey = (of: { agentSessionId?: string; terminalId?: string }): string =>
  of.agentSessionId ? `session ${of.agentSessionId}` : `terminal ${of.terminalId}`;

/** What finished, failed or died, and has not been looked at. */
export class Inbox {
  /** Latest first. Unset until the first reading. */
  readonly threads = new Store<ReadonlyMap<string, Thread> | undefined>(undefined);
  readonly feed: TurnFeed;
  /** Called for what happens while the page is open. */
  onNews: ((news: News) => void) | undefined;

  readonly #host: AgentHost;
  readonly #ended: Ended;
  readonly #seen: Saved<Seen>;
  readonly #threads = new Map<string, Thread>();
  #hasTurns = false;
  #hasDeaths = false;

  constructor(host: AgentHost, ended: Ended) {
    const start = Date.now() - FIRST_VISIT_MS;
    this.#host = host;
    this.#ended = ended;
    this.#seen = new Saved("seen-1", { listFrom: start, before: start, threads: {} });
    this.feed = new TurnFeed(
      host,
      () => this.#seen.value.listFrom,
      (turns, isFirst) => {
        this.#hasTurns = true;
        this.#add(turns.map(newsOfTurn), isFirst);
      },
    );
  }

  start(): () => void {
    // From the first visit on, nothing grows too old to be shown.
    this.#seen.update((seen) => seen);
    const stops = [
      this.feed.start(),
      this.#ended.byWorkspace.subscribe(() => this.#addDeaths()),
      this.#seen.subscribe(() => this.#publish()),
    ];
    return () => stops.forEach((stop) => stop());
  }

  /** Pass the threads as they were shown, so that news which has come since stays unseen. */
  markSeen(shown: readonly Thread[]): void {
    this.#seen.update((seen) => {
      const threads = { ...seen.threads };
      for (const { key, news } of shown) threads[key] = Math.max(threads[key] ?? 0, ...news.map(({ at }) => at));
      return this.#compact({ ...seen, threads });
    });
  }

  /** Moves the two times up behind the oldest unseen news, so that the next visit reads and stores little. */
  #compact(seen: Seen): Seen {
    const { mirror } = this.#host;
    const complete = this.feed.completeUntil();
    const isBlind = mirror.workspaceIds().some((id) => mirror.bindings(id).some(({ unreachable }) => unreachable));
    if (!complete || !this.threads.value || isBlind || this.#ended.problem.value || mirror.status.phase !== "live") return seen;
    let [listFrom, before] = [complete - LATE_MS, complete - LATE_MS];
    for (const news of [...this.#threads.values()].flatMap(({ news }) => news)) {
      if (isSeen(news, seen)) continue;
      listFrom = Math.min(listFrom, (news.createdAt || news.at) - 1);
      before = Math.min(before, news.at - 1);
    }
    before = Math.max(before, seen.before);
    const threads = Object.fromEntries(Object.entries(seen.threads).filter(([, at]) => at > before));
    return { listFrom, before, threads };
  }

  #addDeaths(): void {
    const deaths = [...(this.#ended.byWorkspace.value ?? [])].flatMap(([workspaceId, sessions]) =>
      sessions.filter(({ reason }) => DEATHS.includes(reason)).map((session) => newsOfDeath(workspaceId, session)),
    );
    const isFirst = !this.#hasDeaths;
    this.#hasDeaths = true;
    this.#add(deaths, isFirst);
  }

  #add(all: readonly News[], isFirst: boolean): void {
    for (const news of all) {
      const key = threadKey(news);
      const known = this.#threads.get(key)?.news ?? [];
      if (isSeen(news, this.#seen.value) || known.some(({ id }) => id === news.id)) continue;
      const sorted = [news, ...known].sort(latestFirst).slice(0, MAX_NEWS_IN_THREAD) as [News, ...News[]];
      this.#threads.set(key, { key, news: sorted });
      if (!isFirst && sorted.includes(news)) this.onNews?.(news);
    }
    this.#publish();
  }

  #publish(): void {
    for (const { key, news } of this.#threads.values()) {
      const [first, ...rest] = news.filter((it) => !isSeen(it, this.#seen.value));
      if (!first) this.#threads.delete(key);
      else if (rest.length + 1 < news.length) this.#threads.set(key, { key, news: [first, ...rest] });
    }
    if (!this.#hasTurns || !this.#hasDeaths) return;
    this.threads.set(new Map([...this.#threads].sort(([, a], [, b]) => b.news[0].at - a.news[0].at)));
  }
}

function isSeen(news: News, { before, threads }: Seen): boolean {
  return news.at <= Math.max(before, threads[threadKey(news)] ?? 0);
}

/** A death comes before the turns that ended with it. */
function latestFirst(a: News, b: News): number {
  const rank = ({ at, status }: News) => at + (status === "died" ? 1000 : 0);
  return rank(b) - rank(a) || b.createdAt - a.createdAt;
}

function excerpt(text: string): string {
  return text.length > EXCERPT ? `${text.slice(0, EXCERPT).toWellFormed()}…` : text;
}

function newsOfTurn(turn: Turn): News {
  const { turnId, workspaceId, terminalId, agentSessionId, agentId, name, branch, host, status } = turn;
  return {
    ...{ id: turnId, workspaceId, terminalId, agentSessionId, agentId, name, branch, host, status },
    word: describeOutcome(status),
    prompt: excerpt(turn.prompt),
    text: excerpt(turn.reply || plainWords(turn.detail)),
    createdAt: timeOf(turn.createdAt),
    at: timeOf(turn.endedAt),
  };
}

function newsOfDeath(workspaceId: string, { agentId, agentSessionId, endedAt, title }: ResumableSession): News {
  const at = timeOf(endedAt);
  return {
    ...{ id: `${agentSessionId} ${at}`, workspaceId, terminalId: "", agentSessionId, agentId, createdAt: at, at },
    status: "died",
    word: "Died",
    prompt: title,
    text: "Its process ended without saying that it was quitting.",
  };
}
