import { AgentState, type Binding, type Question, type QuestionReply } from "@agenthost/client";
import { useOpenQuestions } from "@agenthost/client/react";
import { type FocusEvent, type ReactNode, useEffect, useState } from "react";

import { describeError } from "../format.js";
import { useLive } from "../state/hooks.js";
import { Problem } from "../views/parts.js";
import { Answers } from "./Answers.js";
import { Content } from "./Content.js";

/** A click or a key this soon after a change was aimed at what was there before. */
const SETTLE_MS = 800;

/** The last answer given on this page. */
interface Sent {
  question: Question;
  outcome: "pending" | "taken" | "refused";
  refusal?: string;
}

/** Every open question of a terminal's agent. Nothing else on the page answers one. */
export function Questions({ terminalId, binding }: { terminalId: string; binding?: Binding }): ReactNode {
  const live = useLive();
  const { questions: open, error: failure, respond } = useOpenQuestions({ terminalId });
  const error = failure && describeError(failure);
  const [sent, setSent] = useState<Sent>();
  const [typingIn, setTypingIn] = useState<Question>();

  const isSent = ({ questionId }: Question) => questionId === sent?.question.questionId;
  // A closed question stays beside its refusal. It also stays while a person types in it: without their field, the
  // rest of their words would be shortcuts.
  const shown = [...open];
  for (const kept of [typingIn, sent?.outcome === "taken" ? undefined : sent?.question]) {
    if (kept && !shown.some(({ questionId }) => questionId === kept.questionId)) shown.unshift(kept);
  }
  const settled = useSettled([...shown, open.length, sent?.refusal, error]);
  const ready = live && settled && sent?.outcome !== "pending";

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

  if (shown.length === 0 && binding?.state !== AgentState.WAITING) return null;
  return (
    <section id="question" className="questions" aria-label="Question" tabIndex={-1}>
      {shown.length === 0 && !error && <p className="question note">Reading the question…</p>}
      {shown.map((question) => {
        const at = open.indexOf(question);
        const mine = isSent(question) ? sent : undefined;
        const isClosed = at < 0 && mine?.outcome !== "pending";
        const place = at >= 0 && open.length > 1 ? ` (${at + 1} of ${open.length})` : "";
        const title = isClosed ? "This question is no longer open" : `${question.agentId} asks${place}`;
        return (
          <div
            key={question.questionId}
            role="group"
            aria-label={title}
            className={isClosed ? "question closed" : "question"}
            onFocus={({ target }) => target.matches("input[type=text]") && setTypingIn(question)}
            onBlur={leave}
          >
            <h3>{title}</h3>
            <Content question={question} />
            <Answers question={question} ready={ready && at >= 0} onReply={(reply) => send(question, reply)} />
            <Problem text={mine?.refusal} />
            {isClosed && mine?.refusal && <button onClick={() => setSent(undefined)}>Dismiss</button>}
          </div>
        );
      })}
      <Problem text={error && `The questions could not be read. ${error}`} />
    </section>
  );
}

/** False from the very render in which one of `parts` changes, until they have stayed the same for a moment. */
function useSettled(parts: unknown[]): boolean {
  const [state, setState] = useState({ parts, settled: false });
  const isSame = parts.length === state.parts.length && parts.every((part, at) => part === state.parts[at]);
  if (!isSame) setState({ parts, settled: false });
  useEffect(() => {
    const settle = () => setState((now) => (now.parts === state.parts ? { ...now, settled: true } : now));
    const timer = setTimeout(settle, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [state.parts]);
  return isSame && state.settled;
}
