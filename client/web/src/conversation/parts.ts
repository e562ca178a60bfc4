import type { Timestamp } from "@bufbuild/protobuf/wkt";

import type { Answered, ToolFinished } from "../gen/agenthost/v1/history_pb.js";
import type { Question } from "../gen/agenthost/v1/question_pb.js";
import type { TurnEvent } from "../turn-watch.js";

interface BasePart {
  /** Unique in its turn, and the same as the part changes. */
  readonly key: string;
  /** When it began. */
  readonly at?: Timestamp;
}

export interface TextPart extends BasePart {
  readonly kind: "text";
  readonly text: string;
}

export interface ToolPart extends BasePart {
  readonly kind: "tool";
  /** `unfinished`: the turn ended, and the agent never told how the call did. */
  readonly state: "running" | "done" | "failed" | "unfinished";
  readonly callId: string;
  readonly tool: string;
  /** Its command, path or URL, if it has one. */
  readonly summary: string;
  readonly inputJson: string;
  /** `inputJson` was cut, and is no longer JSON. */
  readonly truncated: boolean;
  readonly finishedAt?: Timestamp;
}

export interface QuestionPart extends BasePart {
  readonly kind: "question";
  readonly questionId: string;
  readonly text: string;
  readonly open: boolean;
  /** Absent when a policy decided it, so that nobody was asked. */
  readonly question?: Question;
  /** Absent while it is open, and if the turn ended over it. */
  readonly answered?: Answered;
}

/** Failed requests in a row, with the reason and the time of the latest. */
export interface RetryPart extends BasePart {
  readonly kind: "retry";
  readonly count: number;
  readonly reason: string;
  readonly retryAt?: Timestamp;
}

/** Events are missing here. */
export interface GapPart extends BasePart {
  readonly kind: "gap";
  readonly reason: string;
}

export type TurnPart = TextPart | ToolPart | QuestionPart | RetryPart | GapPart;

/** Folds a turn's events into parts. An event replaces or adds one part, at a cost that does not grow with the turn. */
export class Parts {
  readonly #parts: TurnPart[] = [];
  /** Where the running calls are. Calls with no id share their tool's list, and finish in order. */
  readonly #calls = new Map<string, number[]>();
  readonly #questions = new Map<string, number>();
  #previous: TurnEvent["case"] | undefined;

  add(event: TurnEvent): void {
    const end = this.#parts.length;
    const fresh = { key: String(end), at: event.at };
    const last = this.#previous === event.case ? this.#parts.at(-1) : undefined;
    if (event.case === "text" && event.value === "") return;
    this.#previous = event.case;

    switch (event.case) {
      case "text":
        if (last?.kind === "text") this.#parts[end - 1] = { ...last, text: last.text + event.value };
        else this.#parts.push({ ...fresh, kind: "text", text: event.value });
        break;
      case "toolStarted": {
        const { callId, tool, summary, inputJson, truncated } = event.value;
        this.#parts.push({ ...fresh, kind: "tool", state: "running", callId, tool, summary, inputJson, truncated });
        const running = this.#calls.get(callId || tool) ?? [];
        running.push(end);
        this.#calls.set(callId || tool, running);
        break;
      }
      case "toolFinished":
        this.#finishCall(event.value, fresh);
        break;
      case "question": {
        const question = event.value;
        this.#setQuestion(question, fresh, { question, text: question.text });
        break;
      }
      case "answered":
        this.#setQuestion(event.value, fresh, { answered: event.value, open: false });
        break;
      case "retrying": {
        const { reason, retryAt } = event.value;
        if (last?.kind === "retry") this.#parts[end - 1] = { ...last, count: last.count + 1, reason, retryAt };
        else this.#parts.push({ ...fresh, kind: "retry", count: 1, reason, retryAt });
        break;
      }
      case "gap":
        this.#parts.push({ ...fresh, kind: "gap", reason: event.value.reason });
        break;
    }
  }

  /** The parts of a turn that may go on. */
  soFar(): TurnPart[] {
    return [...this.#parts];
  }

  /** The parts of a turn that has ended: nothing in them is under way, and they hold its reply once. */
  ended(reply: string): TurnPart[] {
    const parts = this.#parts.map((part): TurnPart => {
      if (part.kind === "tool" && part.state === "running") return { ...part, state: "unfinished" };
      return part.kind === "question" && part.open ? { ...part, open: false } : part;
    });
    if (!endsWithReply(parts, reply)) parts.push({ key: "reply", kind: "text", text: reply });
    return parts;
  }

  #finishCall({ callId, tool, failed }: ToolFinished, fresh: BasePart): void {
    const index = this.#calls.get(callId || tool)?.shift() ?? this.#parts.length;
    const started = this.#parts[index];
    const call =
      started?.kind === "tool" ? started : { ...fresh, callId, tool, summary: "", inputJson: "", truncated: false };
    this.#parts[index] = { ...call, kind: "tool", state: failed ? "failed" : "done", finishedAt: fresh.at };
  }

  #setQuestion({ questionId, text }: Question | Answered, fresh: BasePart, change: Partial<QuestionPart>): void {
    const index = this.#questions.get(questionId) ?? this.#parts.length;
    const asked = this.#parts[index];
    const part = asked?.kind === "question" ? asked : { ...fresh, questionId, text, open: true };
    this.#parts[index] = { ...part, ...change, kind: "question" };
    if (questionId) this.#questions.set(questionId, index);
  }
}

/** A reply can span several messages, be spaced otherwise than they are, or be cut with an ellipsis. */
function endsWithReply(parts: readonly TurnPart[], reply: string): boolean {
  const squeeze = (text: string) => text.replace(/\s+/g, "");
  const said = squeeze(parts.map((part) => (part.kind === "text" ? part.text : "")).join(""));
  const wanted = squeeze(reply);
  return wanted.length > 1 && wanted.endsWith("…") ? said.includes(wanted.slice(0, -1)) : said.endsWith(wanted);
}
