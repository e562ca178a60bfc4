import type { ConnectError } from "@connectrpc/connect";

import type { Turn } from "../gen/agenthost/v1/agent_service_pb.js";
import type { Freshness } from "../store.js";
import type { ConversationTurn } from "./turn.js";

/** A terminal's turns, or those of an agent's own conversation in whichever terminals. An empty id has none. */
export interface ConversationScope {
  readonly terminalId?: string;
  readonly agentSessionId?: string;
  /** Read no events unasked, as for a view of the queue alone. */
  readonly recordsOnly?: boolean;
}

export interface ConversationState extends Freshness {
  /** Those that have left the queue, oldest first. */
  readonly turns: readonly ConversationTurn[];
  /** The prompts that wait, next first. */
  readonly queue: readonly Turn[];
  /** `loadOlder` would bring more. */
  readonly hasOlder: boolean;
  readonly loadingOlder: boolean;
  /** Why the last `loadOlder` failed. It can be called again. */
  readonly olderError?: ConnectError;
}

export const LOADING: ConversationState = {
  phase: "loading",
  turns: [],
  queue: [],
  hasOlder: false,
  loadingOlder: false,
};
