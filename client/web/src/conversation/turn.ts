import { equals } from "@bufbuild/protobuf";
import type { ConnectError } from "@connectrpc/connect";

import { type Turn, TurnSchema } from "../gen/agenthost/v1/agent_service_pb.js";
import type { AgentHost } from "../host.js";
import type { Unsubscribe } from "../listeners.js";
import { isTurnOpen } from "../turns.js";
import { Parts, type TurnPart } from "./parts.js";

export interface ConversationTurn {
  readonly turn: Turn;
  /** What happened after the prompt. Until an ended turn's events are read, that is only its reply. */
  readonly parts: readonly TurnPart[];
  /** `loadEvents` reads those that are `unread`, or have `failed`. A running turn's are `reading` until it ends. */
  readonly events: "unread" | "reading" | "complete" | "failed";
  /** Why they have `failed`. */
  readonly error?: ConnectError;
}

/** One turn of a conversation: its latest record, and as many of its events as were read. */
export class TrackedTurn {
  readonly #host: AgentHost;
  readonly #changed: () => void;
  readonly #parts = new Parts();
  #turn: Turn;
  #cursor = "";
  #events: ConversationTurn["events"] = "unread";
  #error: ConnectError | undefined;
  #stop: Unsubscribe | undefined;
  /** An ended turn's parts stay on show until its replay is whole, or its reply would vanish meanwhile. */
  #held: readonly TurnPart[] | undefined;
  #view: ConversationTurn | undefined;

  constructor(host: AgentHost, turn: Turn, changed: () => void) {
    this.#host = host;
    this.#turn = turn;
    this.#changed = changed;
  }

  get turn(): Turn {
    return this.#turn;
  }

  get error(): ConnectError | undefined {
    return this.#error;
  }

  get view(): ConversationTurn {
    this.#view ??= { turn: this.#turn, parts: this.#currentParts(), events: this.#events, error: this.#error };
    return this.#view;
  }

  update(turn: Turn): void {
    // A list that was made before the turn's end can arrive after it.
    if ((isTurnOpen(turn) && !isTurnOpen(this.#turn)) || equals(TurnSchema, turn, this.#turn)) return;
    // Of a turn that the history has lost, the host knows only the outcome.
    const { status, reply, detail, questionId, questions } = turn;
    this.#turn = turn.createdAt ? turn : { ...this.#turn, status, reply, detail, questionId, questions };
    this.#touch();
  }

  /** Follows its events to its end, from where an earlier try got to. */
  read(): void {
    if (this.#events === "reading" || this.#events === "complete") return;
    const held = isTurnOpen(this.#turn) ? undefined : this.view.parts;
    this.#enter("reading");
    this.#held = held;
    this.#stop = this.#host.watchTurn(
      this.#turn.turnId,
      {
        onEvent: (event) => {
          this.#cursor = event.cursor;
          this.#parts.add(event);
          if (!held) this.#touch();
        },
        onEnded: (turn) => {
          this.update(turn);
          this.#enter("complete");
        },
        onError: (error) => this.#enter("failed", error),
      },
      this.#cursor,
    );
  }

  stop(): void {
    this.#stop?.();
  }

  #currentParts(): readonly TurnPart[] {
    if (this.#held) return this.#held;
    const goesOn = this.#events === "reading" || isTurnOpen(this.#turn);
    return goesOn ? this.#parts.soFar() : this.#parts.ended(this.#turn.reply);
  }

  #enter(events: ConversationTurn["events"], error?: ConnectError): void {
    this.#events = events;
    this.#error = error;
    this.#held = undefined;
    this.#touch();
  }

  #touch(): void {
    this.#view = undefined;
    this.#changed();
  }
}
