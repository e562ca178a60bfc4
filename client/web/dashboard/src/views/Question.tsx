import type { Binding, RespondRequestSchema } from "@agenthost/client";
import { useAgentHost } from "@agenthost/client/react";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type MouseEvent, type ReactNode, useState } from "react";

import { useAction, useLive } from "../state/hooks.js";
import { Form, Problem } from "./parts.js";

type Response = MessageInitShape<typeof RespondRequestSchema>["response"];

export function Question({ binding }: { binding: Binding }): ReactNode {
  const { terminalId, questionId, agentId, detail, external } = binding;
  const host = useAgentHost();
  const live = useLive();
  const action = useAction();
  const [answer, setAnswer] = useState("");

  const respond = (response: Response) => action.run(() => host.agents.respond({ terminalId, questionId, response }));
  // The second half of a double click would land on the agent's next question, unread.
  const once = (response: Response) => (event: MouseEvent) => event.detail <= 1 && respond(response);
  return (
    <section id="question" className="question" aria-label="Question" tabIndex={-1}>
      <h3>{agentId} asks</h3>
      <p className="text">{detail || "The question is in its terminal."}</p>
      {!external && (
        <Form className="inline" onSubmit={() => respond({ case: "text", value: answer })}>
          <button type="button" className="primary" disabled={!live} onClick={once({ case: "approve", value: {} })}>
            Approve
          </button>
          <button type="button" disabled={!live} onClick={once({ case: "deny", value: {} })}>
            Deny
          </button>
          <input
            aria-label="Answer in words"
            placeholder="Or answer in words"
            value={answer}
            onChange={(event) => setAnswer(event.target.value)}
          />
          <button disabled={!live || !answer}>Answer</button>
        </Form>
      )}
      <Problem text={action.error} />
    </section>
  );
}
