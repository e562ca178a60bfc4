import { type KeyboardEvent, type ReactNode, useSyncExternalStore } from "react";

import { useAgentHost } from "../../react/index.js";
import { Button, Form, Problem } from "../parts.js";
import { Outbox } from "./outbox.js";

export function PromptBox(props: { terminalId: string; placeholder: string; onSent: () => void }): ReactNode {
  const { terminalId, placeholder, onSent } = props;
  const outbox = Outbox.of(useAgentHost(), terminalId);
  const draft = useSyncExternalStore(outbox.subscribe, () => outbox.draft);
  const unsent = useSyncExternalStore(outbox.subscribe, () => outbox.unsent);
  const error = unsent[0]?.error;

  const send = () => outbox.draft.trim() !== "" && void outbox.send().then(onSent);
  const sendOnEnter = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  };
  return (
    <>
      {error && (
        <section className="ah-unsent" aria-label="Not sent">
          <Problem text={`Not sent. ${error}`} />
          {unsent.map(({ requestId, text }) => (
            <p key={requestId} className="ah-prose">
              {text}
            </p>
          ))}
          <div className="ah-options">
            <Button onClick={() => void outbox.retry().then(onSent)}>Send again</Button>
            <Button onClick={() => outbox.takeBack()}>Edit</Button>
          </div>
        </section>
      )}
      <Form className="ah-composer" onSubmit={send}>
        <textarea
          rows={1}
          aria-label="Prompt"
          placeholder={placeholder}
          title="Enter sends. Shift+Enter starts a new line."
          value={draft}
          onChange={(event) => outbox.edit(event.target.value)}
          onKeyDown={sendOnEnter}
        />
        <Button type="submit" look="primary" off={draft.trim() === ""}>
          {unsent.length > 0 && !error ? "Sending…" : "Send"}
        </Button>
      </Form>
    </>
  );
}
