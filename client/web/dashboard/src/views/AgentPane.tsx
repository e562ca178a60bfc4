import { AgentState, type Binding } from "@agenthost/client";
import { ConversationView, TerminalView } from "@agenthost/client/components";
import { PaneIcon, useConversation, useTerminalAgentBinding } from "@agenthost/client/react";
import { type ReactNode, useState, useSyncExternalStore } from "react";

import { Button, counted, Problem, useAction, useLive } from "../kit.js";
import { threadKey } from "../state/inbox.js";
import { useModel } from "../state/model.js";
import { linkTo } from "../state/route.js";
import { Saved } from "../state/saved.js";
import { useMarkSeen } from "../state/seen.js";
import { useSelected, useStore } from "../state/store.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { ResumeButton } from "./EndedPane.js";
import { Dialog, Elapsed, Empty, StateWord, WorkspaceName } from "./parts.js";
import { Timeline } from "./Timeline.js";

const LAYOUTS = ["Conversation", "Both", "Terminal"] as const;
type Layout = (typeof LAYOUTS)[number];

const wideLayout = new Saved<Layout>("layout-1", "Both");
const wide = matchMedia("(min-width: 1180px)");

function onWidthChange(listener: () => void): () => void {
  wide.addEventListener("change", listener);
  return () => wide.removeEventListener("change", listener);
}

interface Props {
  workspaceId: string;
  terminalId: string;
}

/** A terminal, and the conversation of its agent. */
export function AgentPane({ workspaceId, terminalId }: Props): ReactNode {
  const { host, overview } = useModel();
  const binding = useTerminalAgentBinding(workspaceId, terminalId);
  const row = useSelected(overview.groups, () =>
    overview.group(workspaceId)?.rows.find((it) => it.terminalId === terminalId),
  );
  const live = useLive();
  const interrupt = useAction();
  // An agent that ends stays on show, with whatever a person was writing to it.
  const [agent, setAgent] = useState(binding);
  if (binding && binding !== agent) setAgent(binding);
  const [name, setName] = useState("");
  if (row && row.name !== name && (binding || !agent)) setName(row.name);
  useMarkSeen(threadKey(agent ?? { terminalId }));

  const isWide = useSyncExternalStore(onWidthChange, () => wide.matches);
  const [narrowLayout, setNarrowLayout] = useState<Layout>("Conversation");
  const chosen = useStore(wideLayout);
  // A shell in which a person starts an agent stays in sight.
  const [wasShell, setWasShell] = useState(false);
  if (live && row && !agent && !binding && !wasShell) setWasShell(true);
  const isExternal = (agent ?? row?.terminal)?.external ?? false;
  const preferred = isWide ? chosen : narrowLayout;
  const kept = wasShell && preferred === "Conversation" ? "Terminal" : preferred;
  const layout = isExternal || (!agent && !row && !wasShell) ? "Conversation" : agent ? kept : "Terminal";
  const choose = (choice: Layout) => {
    setWasShell(false);
    if (isWide) wideLayout.update(() => choice);
    else setNarrowLayout(choice);
  };

  const isBusy = binding?.state === AgentState.WORKING || binding?.state === AgentState.WAITING;
  return (
    <article className="pane">
      <header className="pane-head">
        <PaneIcon workspaceId={workspaceId} terminalId={terminalId} size={36} />
        <div className="pane-title">
          <h2 className="clip">
            <bdi>{name || (agent?.agentId ?? "terminal")}</bdi> <span className="ah-soft">in</span>{" "}
            <a href={linkTo({ view: "workspace", workspace: workspaceId })}>
              <WorkspaceName id={workspaceId} />
            </a>{" "}
            {agent?.host && <bdi className="tag">{agent.host}</bdi>}
          </h2>
          <p className="clip">
            {binding ? (
              <Standing binding={binding} />
            ) : (
              live && (agent ? "The agent has ended" : row ? "No agent" : "Closed")
            )}
          </p>
        </div>
        {agent && !isExternal && (
          <div className="switch" role="group" aria-label="Show">
            {LAYOUTS.filter((it) => isWide || it !== "Both").map((it) => (
              <button key={it} aria-pressed={it === layout} onClick={() => choose(it)}>
                {it}
              </button>
            ))}
          </div>
        )}
        <div className="pane-actions">
          {binding && !isExternal && (
            <Button off={!live || !isBusy} onClick={() => interrupt.run(() => host.agents.interrupt({ terminalId }))}>
              Interrupt
            </Button>
          )}
          {!binding && agent && <ResumeButton {...agent} />}
          {live && !agent && <ResumeLast terminalId={terminalId} />}
          <Details terminalId={terminalId} binding={binding} />
          {(binding ?? row) && <CloseButton {...{ workspaceId, terminalId, binding, name, isExternal }} />}
        </div>
      </header>
      <Problem text={interrupt.error} />
      {binding?.unreachable && (
        <p className="notice">
          <b>{binding.host || "Its host"} is out of reach.</b> The agent may be working on, waiting or gone.
        </p>
      )}
      <div className="pane-body">
        {layout !== "Terminal" && (
          <ConversationView
            terminalId={terminalId}
            agentSessionId={agent?.agentSessionId}
            questionHeading={() => `${name} asks`}
            readOnly={isExternal || !agent}
            placeholder={binding ? `${isBusy ? "Queue a prompt for" : "Prompt"} ${name}` : "The agent has ended"}
          />
        )}
        {layout !== "Conversation" && (
          <UnlessHibernated hibernated={binding?.hibernated ?? false}>
            <TerminalView key={String(binding?.unreachable ?? false)} terminalId={terminalId} />
          </UnlessHibernated>
        )}
      </div>
      {isExternal && <p className="notice">Another program owns this terminal, so prompts and typing go there.</p>}
    </article>
  );
}

/** For an agent that had ended before the page came to its terminal. */
function ResumeLast({ terminalId }: { terminalId: string }): ReactNode {
  const last = useConversation({ terminalId }).turns.at(-1)?.turn;
  return last && <ResumeButton {...last} />;
}

function Standing({ binding }: { binding: Binding }): ReactNode {
  const { hibernated, unreachable, stateSince, turnsFinished, name, agentId, model, branch, cwd } = binding;
  const facts = [
    name && agentId,
    binding.acp && "over ACP",
    model,
    name && branch,
    turnsFinished > 0 && counted(turnsFinished, "turn"),
  ];
  return (
    <>
      {!useLive() && "last known: "}
      <StateWord binding={binding} /> {hibernated && "· idle for "}
      {!unreachable && <Elapsed since={stateSince} />}
      {facts.map((fact) => (fact ? ` · ${fact}` : "")).join("")}
      {cwd && " · "}
      <bdi title={cwd}>{cwd}</bdi>
    </>
  );
}

function Details({ terminalId, binding }: { terminalId: string; binding?: Binding }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button title="Why the host believes what it does about this terminal" onClick={() => setOpen(true)}>
        Explain
      </Button>
      {open && (
        <Dialog title="What the host saw" className="roomy" onClose={() => setOpen(false)}>
          {(close) => (
            <>
              <Timeline terminalId={terminalId} binding={binding} />
              <div className="buttons">
                <Button onClick={close}>Done</Button>
              </div>
            </>
          )}
        </Dialog>
      )}
    </>
  );
}

function CloseButton(props: Props & { binding?: Binding; name: string; isExternal: boolean }): ReactNode {
  const { workspaceId, terminalId, binding, name, isExternal } = props;
  const model = useModel();
  const whom = `${name} in ${model.workspaceName(workspaceId)}`;
  const act = (call: () => Promise<unknown>) => async () => {
    await call();
    model.overview.refresh(workspaceId);
  };
  if (isExternal) {
    // The host sees a known process end by itself.
    if (!binding || binding.pid > 0) return null;
    return (
      <ConfirmButton
        label="Forget"
        title={`Forget ${whom}?`}
        onConfirm={act(() => model.host.agents.clearBinding({ terminalId }))}
      >
        <p>
          Nothing will end, since another program owns its terminal. If it still runs, it returns with its next event.
        </p>
      </ConfirmButton>
    );
  }
  const isBusy = binding?.state === AgentState.WORKING || binding?.state === AgentState.WAITING;
  const delegates = model.overview.groups.value
    .flatMap((group) => model.host.mirror.bindings(group.workspaceId))
    .filter(({ parentTerminalId }) => parentTerminalId === terminalId);
  return (
    <ConfirmButton
      label="Close"
      title={`Close ${whom}?`}
      onConfirm={act(() => model.host.terminals.disposeTerminal({ terminalId }))}
    >
      <p>
        {binding ? `This ends ${name}${isBusy ? " in the middle of its turn" : ""}, and all` : "This ends all"} that
        runs in its terminal.
        {delegates.length > 0 && ` Its delegates end too: ${delegates.map((it) => model.fullName(it)).join(", ")}.`}
        {binding?.agentSessionId && " Its conversation stays under Ended conversations."}
      </p>
    </ConfirmButton>
  );
}

/** A viewer wakes a hibernated agent. A reload, or a look at its conversation, should not. */
function UnlessHibernated({ hibernated, children }: { hibernated: boolean; children: ReactNode }): ReactNode {
  const [waking, setWaking] = useState(false);
  if (waking && !hibernated) setWaking(false);
  if (waking || !hibernated) return children;
  return (
    <Empty title="This agent is hibernated">
      <p>Its processes were ended to save memory. A prompt wakes it, and so does opening its terminal.</p>
      <Button onClick={() => setWaking(true)}>Wake it</Button>
    </Empty>
  );
}
