import { useMemo, useSyncExternalStore } from "react";

import type { ConversationScope, ConversationState } from "../conversation/state.js";
import type { Conversation } from "../conversation/store.js";
import type { OpenQuestions, OpenQuestionsState, QuestionScope } from "../questions/store.js";
import type { Store } from "../store.js";
import { useAgentHost } from "./context.js";

export type UseConversation = ConversationState & Pick<Conversation, "refresh" | "loadOlder" | "loadEvents">;
export type UseOpenQuestions = OpenQuestionsState & Pick<OpenQuestions, "respond">;

/** A conversation, live. A turn or a part that did not change stays the same object, so draw each in a `memo`. */
export function useConversation(scope: ConversationScope): UseConversation {
  const conversation = useAgentHost().conversation(scope);
  const state = useStore(conversation);
  const { refresh, loadOlder, loadEvents } = conversation;
  return useMemo(() => ({ ...state, refresh, loadOlder, loadEvents }), [state, refresh, loadOlder, loadEvents]);
}

/** The open questions of a workspace or a terminal, whole, and the way to answer one. */
export function useOpenQuestions(scope: QuestionScope): UseOpenQuestions {
  const questions = useAgentHost().openQuestions(scope);
  const state = useStore(questions);
  const { respond } = questions;
  return useMemo(() => ({ ...state, respond }), [state, respond]);
}

function useStore<State extends object>(store: Store<State>): State {
  const read = () => store.state;
  return useSyncExternalStore(store.subscribe, read, read);
}
