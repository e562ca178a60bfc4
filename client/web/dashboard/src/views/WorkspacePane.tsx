import type { ResumableSession } from "@agenthost/client";
import { AgentIcon, useAgentHost, useTerminalAgentBindings } from "@agenthost/client/react";
import type { CallOptions } from "@connectrpc/connect";
import { type ReactNode, useCallback } from "react";

import { workspaceName } from "../format.js";
import { useAction, useLive, usePolled } from "../state/hooks.js";
import { useOverview } from "../state/overview.js";
import { select } from "../state/selection.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { Elapsed, Problem } from "./parts.js";
import { Processes } from "./Processes.js";

export function WorkspacePane({ workspaceId, onLaunch }: { workspaceId: string; onLaunch: () => void }): ReactNode {
  const host = useAgentHost();
  const overview = useOverview();
  const live = useLive();
  const close = async () => {
    await host.agents.closeWorkspace({ workspaceId });
    overview.refresh(workspaceId);
    overview.refreshProcesses();
  };
  return (
    <article className="pane">
      <header className="pane-head">
        <div className="pane-title">
          <h2 className="clip">{workspaceName(workspaceId)}</h2>
          <p className="clip">{workspaceId === workspaceName(workspaceId) ? "Workspace" : workspaceId}</p>
        </div>
        <button disabled={!live} onClick={onLaunch}>
          Launch here
        </button>
        <ConfirmButton
          label="Close workspace"
          title="Close this workspace?"
          consequence="Its terminals and background processes will end."
          onConfirm={close}
        />
      </header>
      <Processes workspaceId={workspaceId} />
      <EndedConversations workspaceId={workspaceId} />
    </article>
  );
}

function EndedConversations({ workspaceId }: { workspaceId: string }): ReactNode {
  const host = useAgentHost();
  const live = useLive();
  const action = useAction();
  const agentCount = useTerminalAgentBindings(workspaceId).length;
  const read = useCallback(
    (options: CallOptions) => host.agents.listResumable({ workspaceId }, options),
    [host, workspaceId],
  );
  const { value, error } = usePolled(read, 5000, agentCount);
  const resume = async ({ agentId, definitionId, cwd, agentSessionId: resumeSessionId }: ResumableSession) => {
    select((await host.agents.getOrCreate({ workspaceId, agentId, definitionId, cwd, resumeSessionId })).binding);
  };
  return (
    <section className="listing" aria-label="Ended conversations">
      <h3>Ended conversations</h3>
      <Problem text={action.error ?? error} />
      {value?.sessions.length === 0 && <p className="note">None. An agent that ends can be resumed from here.</p>}
      <ul>
        {value?.sessions.map((session) => (
          <li key={`${session.agentId} ${session.agentSessionId}`} className="listed">
            <AgentIcon agentId={session.agentId} />
            <span className="clip">
              {session.agentId} <bdi className="aside">{session.agentSessionId}</bdi>
            </span>
            <span className="aside">
              <Elapsed since={session.endedAt} /> ago
            </span>
            <button disabled={!live} onClick={() => action.run(() => resume(session))}>
              Resume
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
