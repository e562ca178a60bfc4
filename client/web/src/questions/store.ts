import type { MessageInitShape } from "@bufbuild/protobuf";

import type { RespondRequestSchema } from "../gen/agenthost/v1/agent_service_pb.js";
import { AgentState, type Binding } from "../gen/agenthost/v1/binding_pb.js";
import type { Question } from "../gen/agenthost/v1/question_pb.js";
import type { AgentHost } from "../host.js";
import type { Link } from "../link.js";
import type { Unsubscribe } from "../listeners.js";
import type { BindingChange } from "../mirror.js";
import { type Poll, poll } from "../polling.js";
import { afterLoss, type Freshness, reuse, Store } from "../store.js";
import { type QuestionFilter, QuestionReader, type Reading } from "./reader.js";

/** A later question, or a change of options, does not alter the binding. */
const INTERVAL_MS = 1000;

/** A workspace's questions, a terminal's, or everybody's. An empty or missing id has none. */
export type QuestionScope = QuestionFilter | "all";

export type QuestionReply =
  | { response: MessageInitShape<typeof RespondRequestSchema>["response"] }
  | { answers: { fieldId: string; values: string[] }[] };

export interface OpenQuestionsState extends Freshness {
  /** Oldest first. One that has not changed stays the same object. */
  readonly questions: readonly Question[];
}

/** The open questions, kept current while anybody subscribes. It asks the host only while an agent waits. */
export class OpenQuestions extends Store<OpenQuestionsState> {
  readonly #host: AgentHost;
  readonly #link: Link;
  readonly #scope: QuestionScope;
  /** The terminals in scope whose agents wait. */
  readonly #waiting = new Set<string>();
  /** Answered here since the latest reading began, which may therefore still have them. */
  readonly #answered = new Set<string>();
  #freshness: Freshness = { phase: "loading" };
  #poll: Poll | undefined;

  constructor(host: AgentHost, link: Link, scope: QuestionScope) {
    super({ phase: "loading", questions: [] });
    this.#host = host;
    this.#link = link;
    this.#scope = scope;
  }

  /**
   * Answers the very question that is passed, so pass the one that the person saw. If it has closed meanwhile the host
   * refuses, and the answer goes to no other.
   */
  readonly respond = async ({ terminalId, questionId }: Question, reply: QuestionReply): Promise<void> => {
    try {
      await this.#host.agents.respond({ ...reply, terminalId, questionId });
      if (!this.#poll) return;
      this.#answered.add(questionId);
      this.#show();
    } finally {
      this.#poll?.now();
    }
  };

  protected start(): Unsubscribe {
    const { mirror } = this.#host;
    for (const binding of mirror.workspaceIds().flatMap((id) => mirror.bindings(id))) {
      if (this.#waits(binding)) this.#waiting.add(binding.terminalId);
    }
    const stopChanges = mirror.onChange((change) => this.#follow(change));
    const stopStatus = mirror.onStatus(() => this.#show());
    this.#adjust();
    return () => {
      stopChanges();
      stopStatus();
      this.#waiting.clear();
      this.#adjust();
    };
  }

  #waits(binding: Binding | undefined): boolean {
    if (binding?.state !== AgentState.WAITING || binding.unreachable) return false;
    if (this.#scope === "all") return true;
    const named = (["workspaceId", "terminalId"] as const).filter((id) => this.#filter()[id] !== undefined);
    return named.length > 0 && named.every((id) => this.#filter()[id] === binding[id]);
  }

  #filter(): QuestionFilter {
    return this.#scope === "all" ? {} : this.#scope;
  }

  #follow({ before, after }: BindingChange): void {
    if (after && this.#waits(after)) this.#waiting.add(after.terminalId);
    else if (!before || !this.#waiting.delete(before.terminalId)) return;
    this.#adjust();
  }

  /** Starts, hastens or stops the readings, to suit who waits. */
  #adjust(): void {
    if (this.#waiting.size === 0) {
      this.#poll?.stop();
      this.#poll = undefined;
    } else if (this.#poll) {
      this.#poll.now();
    } else {
      this.#freshness = { phase: "loading" };
      this.#poll = this.#startPoll();
    }
    this.#show();
  }

  #startPoll(): Poll {
    const reader = new QuestionReader(this.#host.agents, this.#filter());
    return poll<Reading>(this.#link, {
      read: (options) => {
        this.#answered.clear();
        return reader.read(options);
      },
      onRead: ({ questions, error }) => {
        this.#freshness = error ? afterLoss(this.#freshness, error, false) : { phase: "live" };
        this.#show(questions);
        return INTERVAL_MS;
      },
      onLoss: (error, final) => {
        this.#freshness = afterLoss(this.#freshness, error, final);
        this.#show();
      },
    });
  }

  #show(listed = this.state.questions): void {
    const { status } = this.#host.mirror;
    const { phase, error } = this.#poll && status.phase === "live" ? this.#freshness : status;
    const open = listed.filter((it) => this.#waiting.has(it.terminalId) && !this.#answered.has(it.questionId));
    this.publish({
      phase: phase === "connecting" ? "loading" : phase,
      error,
      questions: reuse(this.state.questions, open),
    });
  }
}
