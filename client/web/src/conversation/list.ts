import { Code } from "@connectrpc/connect";

import type { Turn } from "../gen/agenthost/v1/agent_service_pb.js";
import { TurnStatus } from "../gen/agenthost/v1/binding_pb.js";
import type { AgentHost } from "../host.js";
import { compareTimestamps } from "../time.js";
import { isTurnOpen } from "../turns.js";
import { PAGE_SIZE } from "./pages.js";
import { TrackedTurn } from "./turn.js";

/** A conversation's turns, each once. It decides whose events are read unasked. */
export class TurnList {
  readonly #host: AgentHost;
  readonly #follows: boolean;
  readonly #changed: () => void;
  /** In the host's order, latest first, which settles ties of time. */
  #byId = new Map<string, TrackedTurn>();

  constructor(host: AgentHost, follows: boolean, changed: () => void) {
    this.#host = host;
    this.#follows = follows;
    this.#changed = changed;
  }

  get(turnId: string): TrackedTurn | undefined {
    return this.#byId.get(turnId);
  }

  /** Oldest first, by when they left the queue: a prompt can wait there while a person types a turn. */
  inOrder(): TrackedTurn[] {
    const time = ({ turn }: TrackedTurn) => turn.startedAt ?? turn.endedAt ?? turn.createdAt;
    const kept = [...this.#byId.values()].filter((tracked) => !isForgotten(tracked));
    return kept.reverse().sort((a, b) => compareTimestamps(time(a), time(b)));
  }

  /** Takes turns from before those that it has. */
  addOlder(turns: readonly Turn[]): void {
    for (const turn of turns) this.#take(turn);
  }

  /** Takes a list that reaches from the latest turn back to every open one. */
  addNews(turns: readonly Turn[]): void {
    const before = this.#byId;
    // A short turn can begin and end between two lists. It is shown as if it had been followed.
    const missed = turns.filter((turn) => {
      const known = before.get(turn.turnId)?.turn;
      return this.#follows && turn.startedAt && (!known || isTurnOpen(known));
    });
    this.#byId = new Map(turns.map((turn) => [turn.turnId, this.#take(turn)]));
    for (const { turnId } of missed.slice(0, PAGE_SIZE)) this.get(turnId)?.read();

    for (const [turnId, tracked] of before) {
      if (this.#byId.has(turnId) || isForgotten(tracked)) continue;
      this.#byId.set(turnId, tracked);
      // With the history off a turn leaves the list as it ends, and only its stream tells how.
      if (isTurnOpen(tracked.turn)) tracked.read();
    }
  }

  stop(): void {
    for (const tracked of this.#byId.values()) tracked.stop();
  }

  #take(turn: Turn): TrackedTurn {
    const tracked = this.get(turn.turnId) ?? new TrackedTurn(this.#host, turn, this.#changed);
    this.#byId.set(turn.turnId, tracked);
    tracked.update(turn);
    if (this.#follows && isTurnOpen(turn) && turn.status !== TurnStatus.QUEUED) tracked.read();
    return tracked;
  }
}

/** The host no longer knows it, so it would stay open for ever. */
function isForgotten({ turn, error }: TrackedTurn): boolean {
  return isTurnOpen(turn) && error?.code === Code.NotFound;
}
