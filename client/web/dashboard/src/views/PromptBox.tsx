import { AgentState, type Binding, isTurnOpen, type Turn, TurnStatus } from "@agenthost/client";
import { useAgentHost } from "@agenthost/client/react";
import type { CallOptions } from "@connectrpc/connect";
import { type KeyboardEvent, type ReactNode, useCallback, useState } from "react";

import { randomId } from "../format.js";
import { useAction, useLive, usePolled } from "../state/hooks.js";
import { Form, Problem } from "./parts.js";

interface Draft {
  text: string;
  /** Sending the same text again after a lost answer is the same request, so it is delivered once. */
  requestId: string;
}

/** Unsent text survives a look at another agent. */
const drafts = new Map<string, Draft>();
const NO_DRAFT: Draft = { text: "", requestId: "" };

export function PromptBox({ terminalId, binding }: { terminalId: string; binding?: Binding }): ReactNode {
  const host = useAgentHost();
  const live = useLive();
  const action = useAction();
  const [draft, setDraft] = useState(drafts.get(terminalId) ?? NO_DRAFT);
  const [turn, setTurn] = useState<Turn>();

  const edit = (text: string) => {
    const edited = { text, requestId: randomId() };
    if (text) drafts.set(terminalId, edited);
    else drafts.delete(terminalId);
    setDraft(edited);
  };
  const canSend = live && draft.text.trim() !== "";
  const send = () => {
    if (!canSend) return;
    action.run(async () => {
      setTurn((await host.agents.prompt({ terminalId, ...draft })).turn);
      if (drafts.get(terminalId) === draft) edit("");
    });
  };
  const sendOnEnter = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  };

  const queues = binding?.state === AgentState.WORKING || binding?.state === AgentState.WAITING;
  return (
    <>
      {turn &&
        (isTurnOpen(turn) ? (
          <OpenTurn key={turn.turnId} turn={turn} binding={binding} onEnd={setTurn} />
        ) : (
          <TurnNote turn={turn} />
        ))}
      <Problem text={action.error} />
      {binding && (
        <Form className="inline prompt" onSubmit={send}>
          <textarea
            id="prompt"
            rows={1}
            aria-label="Prompt"
            placeholder={queues ? `Queue a prompt for ${binding.agentId}` : `Prompt ${binding.agentId}`}
            title="Enter sends. Shift+Enter starts a new line."
            value={draft.text}
            onChange={(event) => edit(event.target.value)}
            onKeyDown={sendOnEnter}
          />
          <button disabled={!canSend}>Send</button>
        </Form>
      )}
    </>
  );
}

const TURN_LABELS: Partial<Record<TurnStatus, string>> = {
  [TurnStatus.QUEUED]: "Queued",
  [TurnStatus.RUNNING]: "Running",
  [TurnStatus.COMPLETED]: "Completed",
  [TurnStatus.INTERRUPTED]: "Interrupted",
  [TurnStatus.FAILED]: "Failed",
  [TurnStatus.AGENT_EXITED]: "The agent exited",
  [TurnStatus.NOT_DELIVERED]: "Not delivered",
};

/** It asks now and then, and at each change of the agent. A long wait would hold one of the browser's connections. */
function OpenTurn(props: { turn: Turn; binding?: Binding; onEnd: (turn: Turn) => void }): ReactNode {
  const { turn: sent, binding, onEnd } = props;
  const host = useAgentHost();
  const withdraw = useAction();
  const { turnId } = sent;
  const read = useCallback(
    async (options: CallOptions) => {
      const { turn } = await host.agents.waitForTurn({ turnId, timeout: { nanos: 50_000_000 } }, options);
      if (turn && !isTurnOpen(turn)) onEnd(turn);
      return turn;
    },
    [host, turnId, onEnd],
  );
  const { value: turn = sent, error } = usePolled(read, 1000, binding);
  return (
    <>
      <TurnNote turn={turn}>
        {turn.status === TurnStatus.QUEUED && (
          <button onClick={() => withdraw.run(() => host.agents.cancelTurn({ turnId }))}>Withdraw</button>
        )}
      </TurnNote>
      <Problem text={withdraw.error ?? error} />
    </>
  );
}

function TurnNote({ turn: { status, reply, detail }, children }: { turn: Turn; children?: ReactNode }): ReactNode {
  // The question is on show already.
  if (status === TurnStatus.WAITING) return null;
  return (
    <div className="turn" role="status" aria-label="Your last prompt">
      <b>{TURN_LABELS[status] ?? "Outcome unknown"}</b>
      <p className="text">{reply || detail}</p>
      {children}
    </div>
  );
}
