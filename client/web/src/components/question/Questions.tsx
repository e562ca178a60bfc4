import { type FocusEvent, type ReactNode, useEffect, useState } from "react";

import type { Question, QuestionReply, QuestionScope } from "../../index.js";
import { useOpenQuestions } from "../../react/index.js";
import { SETTLE_MS, useLive, useTypingGuard } from "../hooks.js";
import { Button, Problem } from "../parts.js";
import { describeError } from "../words.js";
import { Answers } from "./Answers.js";
import { Content } from "./Content.js";

export interface QuestionsProps {
  scope: QuestionScope;
  /** Says who asks. Default: the agent's id. */
  heading?: (question: Question) => ReactNode;
  /** Show only the oldest so many. Default: 20. */
  limit?: number;
  /** A new card is laid out below the others and moves none of them, so it need not hold their answers back. */
  growsDown?: boolean;
}

/** The last answer given here. */
interface Sent {
  question: Question;
  outcome: "pending" | "taken" | "refused";
  refusal?: string;
}

/** A card for each open question, with all that it says and the answers that it takes. It never takes the focus. */
export function Questions({ scope, heading, limit = 20, growsDown = false }: QuestionsProps): ReactNode {
  const live = useLive();
  const guard = useTypingGuard();
  const { questions, error: failure, respond } = useOpenQuestions(scope);
  const open = questions.slice(0, limit);
  const error = live && failure ? describeError(failure) : undefined;
  const [sent, setSent] = useState<Sent>();
  const [typingIn, setTypingIn] = useState<Question>();

  // A closed question stays beside its refusal, and while a person types in it.
  const shown = [...open];
  for (const kept of [typingIn, sent?.outcome === "taken" ? undefined : sent?.question]) {
    if (kept && !shown.some(({ questionId }) => questionId === kept.questionId)) shown.unshift(kept);
  }
  const layout = [live, sent?.refusal, error, shown.length - open.length];
  const settled = useSettled([...layout, ...shown], growsDown) - layout.length;

  const send = (question: Question, reply: QuestionReply) => {
    setSent({ question, outcome: "pending" });
    respond(question, reply).then(
      () => {
        setSent({ question, outcome: "taken" });
        setTypingIn((current) => (current?.questionId === question.questionId ? undefined : current));
      },
      (refusal: unknown) => setSent({ question, outcome: "refused", refusal: describeError(refusal) }),
    );
  };
  // A field that loses the focus only because its window does will get it back.
  const leave = ({ target }: FocusEvent) => target !== document.activeElement && setTypingIn(undefined);

  if (shown.length === 0 && !error) return null;
  return (
    <section className="ah ah-questions" aria-label="Questions" tabIndex={-1} {...guard}>
      {shown.map((question, place) => {
        const at = open.indexOf(question);
        const mine = question.questionId === sent?.question.questionId ? sent : undefined;
        const isClosed = at < 0 && mine?.outcome !== "pending";
        const ready = live && at >= 0 && place < settled && sent?.outcome !== "pending";
        const title = `${question.agentId} asks${at >= 0 && open.length > 1 ? ` (${at + 1} of ${open.length})` : ""}`;
        return (
          <div
            key={question.questionId}
            role="group"
            aria-label={title}
            className={isClosed ? "ah-question ah-closed" : "ah-question"}
            onFocus={({ target }) => target.matches("input[type=text]") && setTypingIn(question)}
            onBlur={leave}
          >
            <div className="ah-asker">{heading?.(question) ?? title}</div>
            {isClosed && <p className="ah-sign">This question is no longer open.</p>}
            <Content question={question} />
            <Answers question={question} ready={ready} onReply={(reply) => send(question, reply)} />
            <Problem text={mine?.refusal} />
            {isClosed && mine?.refusal && <Button onClick={() => setSent(undefined)}>Dismiss</Button>}
          </div>
        );
      })}
      <Problem text={error && `The questions could not be read. ${error}`} />
    </section>
  );
}

/**
 * How many of `parts`, from the first on, have stood still for a moment. It is 0 from the very render in which one of
 * them changes. With `mayGrow`, parts that are added at the end leave the earlier ones settled.
 */
function useSettled(parts: unknown[], mayGrow: boolean): number {
  const [state, setState] = useState({ parts, count: 0 });
  const isPrefix = state.parts.length <= parts.length && state.parts.every((part, at) => part === parts[at]);
  const isSame = isPrefix && parts.length === state.parts.length;
  const count = isSame || (isPrefix && mayGrow) ? state.count : 0;
  if (!isSame) setState({ parts, count });
  useEffect(() => {
    const settle = () => setState((now) => (now.parts === state.parts ? { ...now, count: now.parts.length } : now));
    const timer = setTimeout(settle, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [state.parts]);
  return count;
}
