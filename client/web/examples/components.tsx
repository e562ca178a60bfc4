import { connect } from "@agenthost/client";
import { ConversationView, TerminalView } from "@agenthost/client/components";
import { AgentHostProvider } from "@agenthost/client/react";
import { createRoot } from "react-dom/client";

export function showAgent(element: HTMLElement, url: string, token: string, terminalId: string) {
  createRoot(element).render(
    <AgentHostProvider host={connect({ url, token })}>
      <div style={{ display: "grid", grid: "90vh / 1fr 1fr" }}>
        <ConversationView terminalId={terminalId} />
        <TerminalView terminalId={terminalId} />
      </div>
    </AgentHostProvider>,
  );
}
