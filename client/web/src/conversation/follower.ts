import { ConnectError } from "@connectrpc/connect";

import type { Turn } from "../gen/agenthost/v1/agent_service_pb.js";
import { type Binding, TurnStatus } from "../gen/agenthost/v1/binding_pb.js";
import type { AgentHost } from "../host.js";
import type { Link } from "../link.js";
import type { Unsubscribe } from "../listeners.js";
import type { BindingChange } from "../mirror.js";
import { CALL_TIMEOUT_MS, type Poll, poll } from "../polling.js";
import { afterLoss, type Freshness, reuse } from "../store.js";
import { isTurnOpen } from "../turns.js";
import { TurnList } from "./list.js";
import { type Listing, Pages } from "./pages.js";
import { type ConversationScope, type ConversationState, LOADING } from "./state.js";

/** No stream tells of a prompt that another caller queues or withdraws. */
const BUSY_INTERVAL_MS = 1000;
const IDLE_INTERVAL_MS = 5000;
/** A burst of events makes one new state. */
const BATCH_MS = 16;

/** Keeps a conversation current, from its first subscriber to its last. */
export class Follower {
  readonly #scope: ConversationScope;
  readonly #publish: (state: ConversationState) => void;
  readonly #pages: Pages;
  readonly #list: TurnList;
  readonly #poll: Poll;
  readonly #subscriptions: Unsubscribe[];
  readonly #stopped = new AbortController();
  #state = LOADING;
  #freshness: Freshness = { phase: "loading" };
  /** Unset until the first list has come. */
  #olderToken: string | undefined;
  #loadingOlder = false;
  #olderError: ConnectError | undefined;
  #batch: ReturnType<typeof setTimeout> | undefined;

  constructor(host: AgentHost, link: Link, scope: ConversationScope, publish: (state: ConversationState) => void) {
    this.#scope = scope;
    this.#publish = publish;
    this.#pages = new Pages(host.agents, scope);
    this.#list = new TurnList(host, !scope.recordsOnly, () => this.#changed());
    this.#subscriptions = [
      host.mirror.onChange((change) => this.#concerns(change) && this.refresh()),
      host.mirror.onStatus(() => this.refresh()),
    ];
    this.#poll = poll(link, {
      read: (options, routine) =>
        this.#olderToken === undefined ? this.#pages.first(options) : this.#pages.news(this.#turns(), routine, options),
      onRead: (listing) => {
        this.#take(listing);
        return this.#turns().some(isTurnOpen) ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS;
      },
      onLoss: (error, final) => {
        this.#freshness = afterLoss(this.#freshness, error, final);
        this.#changed();
      },
    });
  }

  refresh(): void {
    this.#poll.now();
  }

  async loadOlder(): Promise<void> {
    if (!this.#olderToken || this.#loadingOlder) return;
    this.#loadingOlder = true;
    this.#olderError = undefined;
    this.#changed();
    const { signal } = this.#stopped;
    try {
      const { turns, pageToken } = await this.#pages.older(this.#olderToken, { signal, timeoutMs: CALL_TIMEOUT_MS });
      if (signal.aborted) return;
      this.#list.addOlder(turns);
      this.#olderToken = pageToken;
    } catch (error) {
      this.#olderError = ConnectError.from(error);
    }
    this.#loadingOlder = false;
    this.#changed();
  }

  loadEvents(turnId: string): void {
    this.#list.get(turnId)?.read();
  }

  stop(): void {
    this.#stopped.abort();
    clearTimeout(this.#batch);
    this.#poll.stop();
    this.#list.stop();
    for (const unsubscribe of this.#subscriptions) unsubscribe();
  }

  /** Every tool call changes the binding too, and that is no reason to list the turns. */
  #concerns({ before, after }: BindingChange): boolean {
    const { terminalId, agentSessionId } = this.#scope;
    const isOurs = (binding?: Binding) =>
      terminalId ? binding?.terminalId === terminalId : binding?.agentSessionId === agentSessionId;
    const telling = ["state", "turnsFinished", "questionId", "agentSessionId"] as const;
    return (isOurs(before) || isOurs(after)) && telling.some((field) => before?.[field] !== after?.[field]);
  }

  #turns(): Turn[] {
    return this.#list.inOrder().map(({ turn }) => turn);
  }

  #take({ turns, pageToken }: Listing): void {
    if (this.#olderToken === undefined) this.#list.addOlder(turns);
    else this.#list.addNews(turns);
    this.#olderToken ??= pageToken;
    this.#freshness = { phase: "live" };
    this.#changed();
  }

  #changed(): void {
    if (!this.#stopped.signal.aborted) this.#batch ??= setTimeout(() => this.#flush(), BATCH_MS);
  }

  #flush(): void {
    this.#batch = undefined;
    const all = this.#list.inOrder();
    const turns = all.filter(({ turn }) => turn.status !== TurnStatus.QUEUED).map(({ view }) => view);
    const queue = all.map(({ turn }) => turn).filter(({ status }) => status === TurnStatus.QUEUED);
    this.#state = {
      phase: this.#freshness.phase,
      error: this.#freshness.error,
      turns: reuse(this.#state.turns, turns),
      queue: reuse(this.#state.queue, queue),
      hasOlder: Boolean(this.#olderToken),
      loadingOlder: this.#loadingOlder,
      olderError: this.#olderError,
    };
    this.#publish(this.#state);
  }
}
