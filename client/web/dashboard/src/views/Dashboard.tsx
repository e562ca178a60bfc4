import { useAgentHost } from "@agenthost/client/react";
import { type ReactNode, useEffect, useState } from "react";

import { keepFocus, listenForKeys } from "../state/keys.js";
import { Model, ModelContext } from "../state/model.js";
import { notifyOfNews } from "../state/notifications.js";
import { linkTo, type Route, route } from "../state/route.js";
import { useStore } from "../state/store.js";
import { isSharing } from "../streams/share.js";
import { AgentPane } from "./AgentPane.js";
import { dialog, listIsOpen } from "./chrome.js";
import { ConversationPane, EndedPane } from "./EndedPane.js";
import { ConnectionBanner, Header } from "./Header.js";
import { InboxPane } from "./InboxPane.js";
import { KeysDialog } from "./KeysDialog.js";
import { LaunchDialog } from "./LaunchDialog.js";
import { LaunchPane } from "./LaunchPane.js";
import { Palette } from "./Palette.js";
import { Sidebar } from "./Sidebar.js";
import { WorkspacePane } from "./WorkspacePane.js";

export function Dashboard(): ReactNode {
  const host = useAgentHost();
  const [model] = useState(() => new Model(host));
  useEffect(() => model.start(), [model]);
  useEffect(() => notifyOfNews(model), [model]);
  useEffect(() => listenForKeys(() => dialog.set({ name: "palette" })), []);
  useEffect(keepFocus, []);
  useEffect(() => {
    // A hidden tab with streams of its own would keep them from the visible ones.
    const wake = () => (document.hidden && !isSharing() ? host.pause() : host.resume());
    const stopped = new AbortController();
    for (const name of ["visibilitychange", "online"]) addEventListener(name, wake, { signal: stopped.signal, capture: true });
    return () => stopped.abort();
  }, [host]);

  const current = useStore(route);
  return (
    <ModelContext value={model}>
      <div className={useStore(listIsOpen) ? "dashboard listing" : "dashboard"}>
        <Header />
        <ConnectionBanner />
        <Sidebar />
        <main tabIndex={-1}>
          <Pane key={linkTo(current)} {...current} />
        </main>
      </div>
      <OpenDialog />
    </ModelContext>
  );
}

function Pane({ view, workspace, terminal, session, launch }: Route): ReactNode {
  if (view === "ended") return <EndedPane />;
  if (view === "launch" && launch) return <LaunchPane id={launch} />;
  if (view === "workspace" && workspace) return <WorkspacePane workspaceId={workspace} />;
  if (view === "agent" && workspace && terminal) return <AgentPane workspaceId={workspace} terminalId={terminal} />;
  if (view === "conversation" && workspace) {
    return <ConversationPane workspaceId={workspace} agentSessionId={session} terminalId={terminal} />;
  }
  return <InboxPane />;
}

function OpenDialog(): ReactNode {
  const open = useStore(dialog);
  // One dialog may have opened the next by the time that it has closed.
  const closed = () => dialog.value === open && dialog.set(undefined);
  if (open?.name === "palette") return <Palette onClose={closed} />;
  if (open?.name === "keys") return <KeysDialog onClose={closed} />;
  return open && <LaunchDialog retry={open.retry} onClose={closed} />;
}
