import type { ReactNode } from "react";

import type { ConversationScope, Turn } from "../../index.js";
import { useAgentHost, useConversation } from "../../react/index.js";
import { useAction, useLive } from "../hooks.js";
import { Button, Problem } from "../parts.js";
import { plainWords } from "../words.js";

/** The prompts that wait for an agent, whoever sent them. */
export function Queue({ scope, onChange }: { scope: ConversationScope; onChange: () => void }): ReactNode {
  const { queue } = useConversation(scope);
  if (queue.length === 0) return null;
  return (
    <section className="ah-queue" aria-label="Queue" tabIndex={-1}>
      <p className="ah-soft">
        <b>{queue.length} queued.</b> {plainWords(queue[0]?.detail ?? "")}
      </p>
      <ol>
        {queue.map((turn) => (
          <Queued key={turn.turnId} turn={turn} onChange={onChange} />
        ))}
      </ol>
    </section>
  );
}

function Queued({ turn: { turnId, prompt }, onChange }: { turn: Turn; onChange: () => void }): ReactNode {
  const host = useAgentHost();
  const live = useLive();
  const action = useAction();
  const withdraw = () => action.run(() => host.agents.cancelTurn({ turnId }).then(onChange));
  return (
    <li>
      <p className="ah-prose">{prompt}</p>
      {/* The second half of a double click would land on the next prompt. */}
      <Button look="quiet" off={!live || action.busy} onClick={({ detail }) => detail <= 1 && withdraw()}>
        Withdraw
      </Button>
      <Problem text={action.error} />
    </li>
  );
}
