import { useAgentHost, useMirrorStatus } from "@agenthost/client/react";
import { type ReactNode, useEffect } from "react";

import { Button, counted, describeError, useLive } from "../kit.js";
import { useModel } from "../state/model.js";
import { linkTo } from "../state/route.js";
import { useSelected, useStore } from "../state/store.js";
import { dialog, listIsOpen, openLaunchDialog } from "./chrome.js";
import { Brand, Elapsed, Glyph } from "./parts.js";

export function Header(): ReactNode {
  const live = useLive();
  const listing = useStore(listIsOpen);
  return (
    <header className="top">
      <Button look="quiet" className="menu" aria-label="Agents" aria-expanded={listing} onClick={() => listIsOpen.set(!listing)}>
        <Glyph name={listing ? "close" : "menu"} size={22} />
      </Button>
      <Brand />
      <Counts />
      <Button className="search" aria-label="Go to" onClick={() => dialog.set({ name: "palette" })}>
        <Glyph name="search" size={16} />
        <span>Go to</span>
        <kbd aria-hidden>Ctrl+K</kbd>
      </Button>
      <Button look="primary" off={!live} onClick={openLaunchDialog}>
        Launch
      </Button>
    </header>
  );
}

/** How many agents wait for a person, and how many have unseen news. */
export function useCounts(): { waiting: number; unseen: number } {
  const { overview, inbox, launches } = useModel();
  const waiting = useSelected(overview.waiting, ({ length }) => length);
  const threads = useSelected(inbox.threads, (threads) => threads?.size ?? 0);
  return { waiting, unseen: threads + useSelected(launches.failed, ({ length }) => length) };
}

function Counts(): ReactNode {
  const { overview } = useModel();
  const live = useLive();
  const { waiting, unseen } = useCounts();
  const agents = useStore(overview.agentCount);
  const working = useStore(overview.workingCount);
  const unreachable = useSelected(overview.unreachable, ({ length }) => length);
  const needs = waiting > 0 && counted(waiting, "needs you", "need you");
  const news = unseen > 0 && `${unseen} new`;
  useEffect(() => {
    const counts = live ? [needs, news].filter(Boolean).join(", ") : "";
    document.title = counts ? `(${counts}) agenthost` : "agenthost";
  }, [live, needs, news]);

  const inbox = { href: linkTo({ view: "inbox" }), onClick: () => listIsOpen.set(false) };
  const totals = [counted(agents, "agent"), working > 0 && `${working} working`, unreachable > 0 && `${unreachable} unreachable`];
  return (
    <p className="counts">
      {live && needs && <a className="pill asks" {...inbox}>{needs}</a>}
      {live && news && <a className="pill" {...inbox}>{news}</a>}
      {live && <span className="clip">{totals.filter(Boolean).join(" · ")}</span>}
    </p>
  );
}

export function ConnectionBanner(): ReactNode {
  const host = useAgentHost();
  const { phase, since, error } = useMirrorStatus();
  // A stale mirror with no error is only catching up.
  if (!error) return null;
  return (
    <aside className="banner" aria-label="Connection">
      <p role="alert">
        {phase === "refused" ? (
          <>
            <strong>The host refused this page.</strong> {describeError(error)}
          </>
        ) : (
          <>
            <strong>Disconnected from the host.</strong> This is the last known state, and the page keeps trying. If the
            host was stopped, <code>agenthost dashboard</code> starts it.
          </>
        )}
      </p>
      <Elapsed since={since.getTime()} />
      <Button onClick={() => host.resume()}>Retry now</Button>
    </aside>
  );
}
