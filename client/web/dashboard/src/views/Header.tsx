import { useAgentHost, useMirrorStatus } from "@agenthost/client/react";
import { type ReactNode, useEffect } from "react";

import { describeError } from "../format.js";
import { useLive } from "../state/hooks.js";
import { notificationSetting, toggleNotifications } from "../state/notifications.js";
import { useOverview } from "../state/overview.js";
import { useSelected, useStore } from "../state/store.js";
import { Brand, Elapsed } from "./parts.js";

export function Header({ onLaunch, onKeys }: { onLaunch: () => void; onKeys: () => void }): ReactNode {
  const setting = useStore(notificationSetting);
  const live = useLive();
  return (
    <header className="top">
      <Brand />
      <Summary />
      <button className="quiet" onClick={onKeys}>
        Keys
      </button>
      <button
        className="quiet"
        onClick={() => void toggleNotifications()}
        title={
          setting === "blocked"
            ? "Allow notifications for this page in the browser's site settings"
            : "Notify when a turn ends or an agent waits"
        }
      >
        Notifications {setting}
      </button>
      <button className="primary" disabled={!live} onClick={onLaunch}>
        Launch
      </button>
    </header>
  );
}

function Summary(): ReactNode {
  const overview = useOverview();
  const live = useLive();
  const agents = useStore(overview.agentCount);
  const working = useStore(overview.workingCount);
  const waiting = useSelected(overview.waiting, ({ length }) => length);
  useEffect(() => {
    document.title = live && waiting > 0 ? `(${waiting}) agenthost` : "agenthost";
  }, [live, waiting]);

  const counts = [
    `${agents} ${agents === 1 ? "agent" : "agents"}`,
    working > 0 && `${working} working`,
    waiting > 0 && `${waiting} waiting`,
  ];
  return <p className="summary clip">{live && counts.filter(Boolean).join(" · ")}</p>;
}

export function ConnectionBanner(): ReactNode {
  const host = useAgentHost();
  const { phase, since, error } = useMirrorStatus();
  // A stale mirror with no error is only catching up.
  if (!error) return null;
  return (
    <div className="banner">
      <p role="alert">
        {phase === "refused" ? (
          <>
            <strong>The host refused this page.</strong> {describeError(error)}
          </>
        ) : (
          <>
            <strong>Disconnected from the host.</strong> This is the last known state. Reconnecting…
          </>
        )}
      </p>
      <Elapsed since={since} />
      <button onClick={() => host.resume()}>Retry now</button>
    </div>
  );
}
