import { compareTimestamps, RemovalReason, type ResumableSession } from "@agenthost/client";
import { ConversationView } from "@agenthost/client/components";
import { AgentIcon, useConversation, useTerminalAgentBindings } from "@agenthost/client/react";
import { type ReactNode, useState } from "react";

import { Button, Problem, useAction, useLive } from "../kit.js";
import { threadKey } from "../state/inbox.js";
import { type Someone, useModel } from "../state/model.js";
import { shortId } from "../state/names.js";
import { agentRoute, go, linkTo } from "../state/route.js";
import { useMarkSeen } from "../state/seen.js";
import { useSelected, useStore } from "../state/store.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { Ago, WorkspaceName, Who } from "./parts.js";

const AT_A_TIME = 50;

const ENDINGS: Partial<Record<RemovalReason, string>> = {
  [RemovalReason.DETACHED]: "left",
  [RemovalReason.PROCESS_EXITED]: "died",
  [RemovalReason.SHELL_RETURNED]: "died",
  [RemovalReason.TERMINAL_EXITED]: "died",
  [RemovalReason.TERMINAL_DISPOSED]: "closed",
  [RemovalReason.CLEARED]: "forgotten",
};

const titleOf = ({ title, agentSessionId }: ResumableSession) => title || `Untitled conversation ${shortId(agentSessionId)}`;

type Whose = Pick<Someone, "workspaceId" | "agentSessionId">;

function useResumable({ workspaceId, agentSessionId }: Whose): ResumableSession | undefined {
  return useSelected(useModel().ended.byWorkspace, (lists) =>
    lists?.get(workspaceId)?.find((session) => session.agentSessionId === agentSessionId),
  );
}

export function EndedPane(): ReactNode {
  return (
    <div className="page">
      <h2>Ended conversations</h2>
      <EndedList />
    </div>
  );
}

/** Those of one workspace, or of all. */
export function EndedList({ workspaceId }: { workspaceId?: string }): ReactNode {
  const { ended } = useModel();
  const lists = useStore(ended.byWorkspace);
  const [limit, setLimit] = useState(AT_A_TIME);
  const all = [...(lists ?? [])]
    .filter(([id]) => workspaceId === undefined || id === workspaceId)
    .flatMap(([id, sessions]) => sessions.map((session) => ({ id, session })))
    .sort((a, b) => compareTimestamps(b.session.endedAt, a.session.endedAt));
  return (
    <>
      <Problem text={useStore(ended.problem)} />
      {lists && all.length === 0 && <p className="ah-soft">None. When an agent ends, you can read and resume it here.</p>}
      <ul className="listed" aria-label="Ended conversations">
        {all.slice(0, limit).map(({ id, session }) => (
          <li key={`${id} ${session.agentId} ${session.agentSessionId}`}>
            <div className="line">
              <AgentIcon agentId={session.agentId} size={28} />
              <a className="two-lines" href={linkTo({ view: "conversation", workspace: id, session: session.agentSessionId })}>
                <bdi className="clip">{titleOf(session)}</bdi>
                <small className="clip">
                  {session.agentId} in <WorkspaceName id={id} /> · {ENDINGS[session.reason] ?? "ended"} <Ago at={session.endedAt} />
                </small>
              </a>
              <ResumeButton workspaceId={id} agentSessionId={session.agentSessionId} />
            </div>
          </li>
        ))}
      </ul>
      {all.length > limit && <Button onClick={() => setLimit(limit + AT_A_TIME)}>Show more ({all.length - limit})</Button>}
    </>
  );
}

/** Nothing, unless the host can resume that conversation. */
export function ResumeButton({ workspaceId, agentSessionId }: Whose): ReactNode {
  const { launches } = useModel();
  const session = useResumable({ workspaceId, agentSessionId });
  const live = useLive();
  const action = useAction();
  const underWay = useSelected(launches.underWay, (all) => all.find(({ request }) => request.resumeSessionId === agentSessionId));
  if (!session) return null;
  if (underWay) return <Button onClick={() => go({ view: "launch", launch: underWay.id })}>Resuming…</Button>;
  const resume = () => launches.resume(workspaceId, session);
  if (session.reason === RemovalReason.CLEARED) {
    return (
      <ConfirmButton label="Resume" title={`Resume “${titleOf(session)}”?`} onConfirm={resume}>
        <p>The host was told to forget its agent, and did not see it end. If it still runs, this starts a second.</p>
      </ConfirmButton>
    );
  }
  return (
    <Button off={!live || action.busy} onClick={() => action.run(resume)}>
      Resume
    </Button>
  );
}

/** A conversation that no live agent has open. One whose agent never told its id is known by its terminal. */
export function ConversationPane(props: Whose & { terminalId?: string }): ReactNode {
  const { workspaceId, agentSessionId, terminalId } = props;
  const session = useResumable(props);
  const { turns } = useConversation(agentSessionId ? { agentSessionId } : { terminalId: terminalId ?? "" });
  const live = useTerminalAgentBindings(workspaceId).find((binding) => binding.agentSessionId === agentSessionId);
  useMarkSeen(threadKey(props));
  const someone = turns.at(-1)?.turn ?? { ...props, agentId: session?.agentId ?? "" };
  return (
    <article className="pane">
      <header className="pane-head">
        <AgentIcon agentId={someone.agentId} size={36} />
        <div className="pane-title">
          <h2 className="clip">{session ? titleOf(session) : turns[0]?.turn.prompt || "Conversation"}</h2>
          <p className="clip">
            <Who someone={someone} />
            {session && (
              <>
                · {ENDINGS[session.reason] ?? "ended"} <Ago at={session.endedAt} />
              </>
            )}
          </p>
        </div>
        {live && <a className="ah-button" href={linkTo(agentRoute(live))}>Go to its agent</a>}
        <ResumeButton {...props} />
      </header>
      <div className="pane-body">
        <ConversationView agentSessionId={agentSessionId} terminalId={terminalId} readOnly />
      </div>
    </article>
  );
}
