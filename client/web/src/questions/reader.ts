import { equals } from "@bufbuild/protobuf";
import { type CallOptions, type Client, ConnectError } from "@connectrpc/connect";

import type { AgentService } from "../gen/agenthost/v1/agent_service_pb.js";
import { type Question, QuestionSchema } from "../gen/agenthost/v1/question_pb.js";

export interface QuestionFilter {
  readonly workspaceId?: string;
  readonly terminalId?: string;
}

export interface Reading {
  /** Oldest first. One that has not changed stays the same object. */
  questions: Question[];
  /** Why one of them is still cut. */
  error?: ConnectError;
}

interface Known {
  /** As the list had it, where it may be cut to fit. */
  listed: Question;
  /** Absent if it could not be fetched. */
  whole?: Question;
}

/** Lists open questions whole. It keeps what it read, so that a large one is not fetched by its id every time. */
export class QuestionReader {
  readonly #agents: Client<typeof AgentService>;
  readonly #filter: QuestionFilter;
  #known = new Map<string, Known>();

  constructor(agents: Client<typeof AgentService>, filter: QuestionFilter) {
    this.#agents = agents;
    this.#filter = filter;
  }

  async read(options: CallOptions): Promise<Reading> {
    const list = async (questionId = "") =>
      (await this.#agents.listQuestions({ ...this.#filter, questionId }, options)).questions;

    const known = new Map<string, Known>();
    let error: ConnectError | undefined;
    for (const listed of await list()) {
      const earlier = this.#known.get(listed.questionId);
      const entry = earlier && equals(QuestionSchema, earlier.listed, listed) ? earlier : { listed };
      try {
        entry.whole ??= listed.truncated ? (await list(listed.questionId))[0] : listed;
        // It was closed between the two calls.
        if (!entry.whole) continue;
      } catch (thrown) {
        error = ConnectError.from(thrown);
      }
      known.set(listed.questionId, entry);
    }
    this.#known = known;
    return { questions: [...known.values()].map(({ listed, whole }) => whole ?? listed), error };
  }
}
