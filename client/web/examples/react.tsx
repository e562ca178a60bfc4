import { connect, stateLabel } from "@agenthost/client";
import { AgentHostProvider, PaneIcon, useMirrorStatus, useTerminalAgentBindings } from "@agenthost/client/react";
import { createRoot } from "react-dom/client";

function Agents({ workspaceId }: { workspaceId: string }) {
  const bindings = useTerminalAgentBindings(workspaceId);
  const { phase } = useMirrorStatus();
  return (
    <ul aria-busy={phase !== "live"}>
      {bindings.map(({ terminalId, agentId, state }) => (
        <li key={terminalId}>
          <PaneIcon workspaceId={workspaceId} terminalId={terminalId} /> {agentId} is {stateLabel(state)}
        </li>
      ))}
    </ul>
  );
}

export function showAgents(element: HTMLElement, url: string, token: string, workspaceId: string) {
  createRoot(element).render(
    <AgentHostProvider host={connect({ url, token })}>
      <Agents workspaceId={workspaceId} />
    </AgentHostProvider>,
  );
}
