import { AgentState, type Binding } from "@agenthost/client";
import { PaneIcon, useAgentHost, useTerminalAgentBinding } from "@agenthost/client/react";
import { type ReactNode, useState } from "react";

import { workspaceName } from "../format.js";
import { Questions } from "../question/Questions.js";
import { useAction, useLive } from "../state/hooks.js";
import { useOverview } from "../state/overview.js";
import { type Place, select } from "../state/selection.js";
import { useSelected } from "../state/store.js";
import { TerminalView } from "../terminal/TerminalView.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { Elapsed, Empty, Problem, StateWord } from "./parts.js";
import { PromptBox } from "./PromptBox.js";
import { Timeline } from "./Timeline.js";

export function TerminalPane({ workspaceId, terminalId }: Required<Place>): ReactNode {
  const host = useAgentHost();
  const overview = useOverview();
  const binding = useTerminalAgentBinding(workspaceId, terminalId);
  const row = useSelected(overview.groups, (groups) =>
    groups.find((group) => group.workspaceId === workspaceId)?.rows.find((row) => row.terminalId === terminalId),
  );
  const [explaining, setExplaining] = useState(false);
  const live = useLive();
  const interrupt = useAction();

  const open = Boolean(binding ?? row);
  const external = (binding ?? row?.terminal)?.external ?? false;
  const busy = !binding || binding.state === AgentState.WORKING || binding.state === AgentState.WAITING;
  const close = async () => {
    await host.terminals.disposeTerminal({ terminalId });
    overview.refresh(workspaceId);
  };

  return (
    <article className="pane">
      <header className="pane-head">
        <PaneIcon workspaceId={workspaceId} terminalId={terminalId} size={38} />
        <div className="pane-title">
          <h2 className="clip">
            {binding?.agentId ?? "terminal"} <span className="aside">in</span>{" "}
            <button className="link" onClick={() => select({ workspaceId })}>
              <bdi>{workspaceName(workspaceId)}</bdi>
            </button>
          </h2>
          <p className="clip">{binding ? <Standing binding={binding} /> : live && (open ? "No agent" : "Closed")}</p>
        </div>
        <button aria-pressed={explaining} onClick={() => setExplaining(!explaining)}>
          Explain
        </button>
        {open && !external && (
          <button disabled={!live || !busy} onClick={() => interrupt.run(() => host.agents.interrupt({ terminalId }))}>
            Interrupt
          </button>
        )}
        {open && (
          <ConfirmButton
            label={external ? "Forget" : "Close"}
            title={external ? "Forget this terminal?" : "Close this terminal?"}
            consequence={
              external ? "It keeps running, and returns with its next event." : "Everything that runs in it will end."
            }
            onConfirm={close}
          />
        )}
      </header>
      <Problem text={interrupt.error} />
      {binding?.state === AgentState.FAILED && <Problem text={`The last turn failed. ${binding.detail}`} />}
      <div className="pane-body">
        {external ? (
          <Empty title="Another program owns this terminal">
            <p>The host follows its agent, but cannot show its screen or type in it.</p>
          </Empty>
        ) : (
          <UnlessHibernated hibernated={binding?.hibernated ?? false}>
            <TerminalView terminalId={terminalId} />
          </UnlessHibernated>
        )}
        {explaining && <Timeline terminalId={terminalId} binding={binding} />}
      </div>
      <Questions terminalId={terminalId} binding={binding} />
      {!external && <PromptBox terminalId={terminalId} binding={binding} />}
    </article>
  );
}

/** A viewer wakes a hibernated agent. A reload, or a key that passes over it in the list, should not. */
function UnlessHibernated({ hibernated, children }: { hibernated: boolean; children: ReactNode }): ReactNode {
  const [waking, setWaking] = useState(false);
  if (waking && !hibernated) setWaking(false);
  if (waking || !hibernated) return children;
  return (
    <Empty title="This agent is hibernated">
      <p>
        Its processes were ended to save memory. A prompt resumes its conversation, and so does opening its terminal.
      </p>
      <button onClick={() => setWaking(true)}>Wake it</button>
    </Empty>
  );
}

function Standing({ binding }: { binding: Binding }): ReactNode {
  const { hibernated, stateSince, turnsFinished, cwd } = binding;
  return (
    <>
      {!useLive() && "last known: "}
      <StateWord binding={binding} />
      {hibernated ? ", idle for " : " for "}
      <Elapsed since={stateSince} />
      {turnsFinished > 0 && ` · ${turnsFinished} ${turnsFinished === 1 ? "turn" : "turns"}`}
      {cwd && " · "}
      <bdi>{cwd}</bdi>
    </>
  );
}
