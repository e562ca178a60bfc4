import { connect, type ConversationTurn, OptionKind, type TurnPart } from "@agenthost/client";
import { AgentHostProvider, useAgentHost, useConversation, useOpenQuestions } from "@agenthost/client/react";
import { memo } from "react";
import { createRoot } from "react-dom/client";

const Part = memo(function Part({ part }: { part: TurnPart }) {
  if (part.kind === "text") return <p>{part.text}</p>;
  if (part.kind === "tool") return <pre>{`${part.tool} ${part.summary} (${part.state})`}</pre>;
  if (part.kind !== "question") return <aside>{part.reason}</aside>;
  return <aside>{`${part.text} (${part.open ? "open" : part.answered?.answer || "closed"})`}</aside>;
});

const Turn = memo(function Turn({ item, load }: { item: ConversationTurn; load: (turnId: string) => void }) {
  return (
    <article>
      <h2>{item.turn.prompt}</h2>
      {item.events === "unread" && <button onClick={() => load(item.turn.turnId)}>Show steps</button>}
      {item.parts.map((part) => (
        <Part key={part.key} part={part} />
      ))}
    </article>
  );
});

function Chat({ terminalId }: { terminalId: string }) {
  const host = useAgentHost();
  const { phase, turns, queue, hasOlder, loadOlder, loadEvents, refresh } = useConversation({ terminalId });
  const { questions, respond } = useOpenQuestions({ terminalId });
  const send = (form: FormData) =>
    host.agents.prompt({ terminalId, text: form.get("text") as string }).then(refresh, alert);
  return (
    <main>
      <output>{phase}</output>
      {hasOlder && <button onClick={loadOlder}>Earlier</button>}
      {turns.map((item) => (
        <Turn key={item.turn.turnId} item={item} load={loadEvents} />
      ))}
      {questions.map((question) => (
        <section key={question.questionId}>
          <pre>{`${question.text}\n${question.inputJson}`}</pre>
          {!question.truncated && question.options.some(({ kind }) => kind === OptionKind.ALLOW_ONCE) && (
            <button onClick={() => void respond(question, { response: { case: "approve", value: {} } }).catch(alert)}>
              Approve
            </button>
          )}
        </section>
      ))}
      <ol>
        {queue.map(({ turnId, prompt }) => (
          <li key={turnId}>{prompt}</li>
        ))}
      </ol>
      <form action={send}>
        <input name="text" aria-label="Prompt" />
      </form>
    </main>
  );
}

export function showConversation(element: HTMLElement, url: string, token: string, terminalId: string) {
  createRoot(element).render(
    <AgentHostProvider host={connect({ url, token })}>
      <Chat terminalId={terminalId} />
    </AgentHostProvider>,
  );
}
