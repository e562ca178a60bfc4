import { useAgentHost, useMirrorStatus } from "@agenthost/client/react";
import { type ReactNode, useEffect, useState } from "react";

import { notifyOfNews } from "../state/notifications.js";
import { Overview, OverviewContext, useOverview } from "../state/overview.js";
import { select, selection } from "../state/selection.js";
import { listenForShortcuts, SHORTCUTS } from "../state/shortcuts.js";
import { useSelected, useStore } from "../state/store.js";
import { shareConnections } from "../state/tabs.js";
import { ConnectionBanner, Header } from "./Header.js";
import { LaunchDialog } from "./LaunchDialog.js";
import { Dialog, Empty } from "./parts.js";
import { Sidebar } from "./Sidebar.js";
import { TerminalPane } from "./TerminalPane.js";
import { WorkspacePane } from "./WorkspacePane.js";

export function Dashboard(): ReactNode {
  const host = useAgentHost();
  const [overview] = useState(() => new Overview(host));
  const [dialog, setDialog] = useState<"launch" | "keys">();
  useEffect(() => shareConnections(host), [host]);
  useEffect(() => overview.start(), [overview]);
  useEffect(() => notifyOfNews(host.mirror), [host]);
  useEffect(() => listenForShortcuts(overview, setDialog), [overview]);

  const launch = () => setDialog("launch");
  const closed = () => setDialog(undefined);
  return (
    <OverviewContext value={overview}>
      <div className="dashboard">
        <Header onLaunch={launch} onKeys={() => setDialog("keys")} />
        <ConnectionBanner />
        <Sidebar />
        <main tabIndex={-1}>
          <Selected onLaunch={launch} />
        </main>
      </div>
      {dialog === "launch" && <LaunchDialog onClose={closed} />}
      {dialog === "keys" && <KeysDialog onClose={closed} />}
    </OverviewContext>
  );
}

function Selected({ onLaunch }: { onLaunch: () => void }): ReactNode {
  const place = useStore(selection);
  if (!place) return <NothingSelected onLaunch={onLaunch} />;
  const { workspaceId, terminalId } = place;
  if (!terminalId) return <WorkspacePane key={workspaceId} workspaceId={workspaceId} onLaunch={onLaunch} />;
  return <TerminalPane key={terminalId} workspaceId={workspaceId} terminalId={terminalId} />;
}

function NothingSelected({ onLaunch }: { onLaunch: () => void }): ReactNode {
  const overview = useOverview();
  const { phase } = useMirrorStatus();
  const first = useSelected(overview.groups, (groups) => groups[0]);
  useEffect(() => {
    if (!first) return;
    select(overview.waiting.value[0] ?? { workspaceId: first.workspaceId, terminalId: first.rows[0]?.terminalId });
  }, [overview, first]);

  if (first) return null;
  if (phase !== "live") return <Empty title={phase === "connecting" ? "Connecting…" : "Waiting for the host"} />;
  return (
    <Empty title="No agents are running">
      <p>Launch one here, or from a terminal. It appears as soon as it starts.</p>
      <pre className="command">agenthost ask echo &quot;hello&quot;</pre>
      <button className="primary" onClick={onLaunch}>
        Launch an agent
      </button>
    </Empty>
  );
}

function KeysDialog({ onClose }: { onClose: () => void }): ReactNode {
  return (
    <Dialog title="Keys" onClose={onClose}>
      {(close) => (
        <>
          <dl className="facts">
            {SHORTCUTS.map(([keys, does]) => (
              <div key={keys}>
                <dt>
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dt>
                <dd>{does}</dd>
              </div>
            ))}
          </dl>
          <div className="buttons">
            <button onClick={close}>Done</button>
          </div>
        </>
      )}
    </Dialog>
  );
}
