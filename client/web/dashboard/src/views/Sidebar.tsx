import { PaneIcon, useTerminalAgentBinding } from "@agenthost/client/react";
import { type KeyboardEvent, memo, type ReactNode } from "react";

import { Button, useLive } from "../kit.js";
import { forget } from "../state/credentials.js";
import { threadKey } from "../state/inbox.js";
import { launchName } from "../state/launches.js";
import { useModel } from "../state/model.js";
import { notificationSetting, toggleNotifications } from "../state/notifications.js";
import type { Group, Row } from "../state/overview.js";
import { agentRoute, linkTo, type Route, route } from "../state/route.js";
import { Store, useSelected, useStore } from "../state/store.js";
import { dialog, listIsOpen } from "./chrome.js";
import { useCounts } from "./Header.js";
import { Elapsed, Glyph, StateWord, WorkspaceName } from "./parts.js";

const currentLink = new Store(linkTo(route.value));
route.subscribe(() => currentLink.set(linkTo(route.value)));

export function Sidebar(): ReactNode {
  return (
    <nav className={useLive() ? "sidebar" : "sidebar stale"} aria-label="Agents" onKeyDown={moveWithArrows}>
      <div className="places">
        <InboxLink />
        <Place className="place" to={{ view: "ended" }}>
          <Glyph name="ended" />
          <span className="clip">Ended conversations</span>
        </Place>
        <LaunchLinks />
      </div>
      <Workspaces />
      <Settings />
    </nav>
  );
}

/** Only the focus moves, so passing over a hibernated or an unseen agent changes nothing. */
function moveWithArrows(event: KeyboardEvent<HTMLElement>): void {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by) return;
  const links = [...event.currentTarget.querySelectorAll("a")];
  event.preventDefault();
  const from = (event.target as Element).closest("a") ?? links.find((link) => link.ariaCurrent);
  links[from ? links.indexOf(from) + by : 0]?.focus();
}

function InboxLink(): ReactNode {
  const { waiting, unseen } = useCounts();
  return (
    <Place className="place" to={{ view: "inbox" }} isTabStop>
      <Glyph name="inbox" />
      <span className="clip">Inbox</span>
      {waiting + unseen > 0 && <span className={waiting > 0 ? "pill asks" : "pill"}>{waiting + unseen}</span>}
    </Place>
  );
}

function LaunchLinks(): ReactNode {
  const { launches } = useModel();
  return [...useStore(launches.underWay), ...useStore(launches.failed).slice(0, 3)].map(({ id, request, failure }) => (
    <Place key={`${id} ${!failure}`} className="place" to={{ view: "launch", launch: id }}>
      {failure ? <Glyph name="close" /> : <span className="spinner" />}
      <span className="clip">
        {launchName(request)} in <WorkspaceName id={request.workspaceId} />
      </span>
      <span className={failure ? "state failed" : "state working"}>{failure ? "did not start" : "starting"}</span>
    </Place>
  ));
}

function Workspaces(): ReactNode {
  const groups = useStore(useModel().overview.groups);
  return (
    <section id="workspaces" aria-label="Workspaces" tabIndex={0}>
      {groups.map((group) => (
        <Workspace key={group.workspaceId} group={group} />
      ))}
      {groups.length === 0 && <p className="ah-soft">Nothing is running.</p>}
    </section>
  );
}

const Workspace = memo(function Workspace({ group }: { group: Group }): ReactNode {
  const { workspaceId, host, rows, processes, running } = group;
  return (
    <div className="workspace" role="group" aria-label={workspaceId}>
      <Place className="workspace-name" to={{ view: "workspace", workspace: workspaceId }}>
        <span className="clip">
          <WorkspaceName id={workspaceId} />
        </span>
        {host && <bdi className="tag">{host}</bdi>}
        {processes > 0 && (
          <span className="tag" title="Background processes">
            {running > 0 ? `${running} running` : `${processes} ended`}
          </span>
        )}
      </Place>
      <ul>
        {rows.map((row) => (
          <TerminalRow key={row.terminalId} workspaceId={workspaceId} {...row} />
        ))}
      </ul>
    </div>
  );
});

const TerminalRow = memo(function TerminalRow({ workspaceId, terminalId, name }: Row & { workspaceId: string }): ReactNode {
  const binding = useTerminalAgentBinding(workspaceId, terminalId);
  const key = threadKey(binding ?? { terminalId });
  const isUnseen = useSelected(useModel().inbox.threads, (threads) => threads?.has(key));
  return (
    <li data-terminal={terminalId}>
      <Place className={isUnseen ? "row unseen" : "row"} to={agentRoute({ workspaceId, terminalId })}>
        <PaneIcon workspaceId={workspaceId} terminalId={terminalId} />
        <bdi className="clip">{name}</bdi>
        {binding && <Elapsed since={binding.stateSince} coarse />}
        {binding && <StateWord binding={binding} />}
        {isUnseen && <span className="dot" role="img" aria-label="new" />}
      </Place>
    </li>
  );
});

/** Few of them are tab stops, so that Tab gets past a thousand. The arrow keys reach the rest. */
function Place(props: { to: Route; className: string; isTabStop?: boolean; children: ReactNode }): ReactNode {
  const href = linkTo(props.to);
  const isCurrent = useSelected(currentLink, (current) => current === href);
  const leaveList = () => {
    if (!listIsOpen.value) return;
    listIsOpen.set(false);
    requestAnimationFrame(() => document.querySelector("main")?.focus());
  };
  return (
    <a
      className={props.className}
      href={href}
      aria-current={isCurrent ? "page" : undefined}
      tabIndex={props.isTabStop ? 0 : -1}
      onClick={leaveList}
    >
      {props.children}
    </a>
  );
}

function Settings(): ReactNode {
  const setting = useStore(notificationSetting);
  const hint =
    setting === "blocked"
      ? "Allow notifications for this page in the browser's site settings"
      : "Notify when an agent asks, finishes, fails or dies";
  return (
    <div className="settings">
      <Button look="quiet" title={hint} onClick={() => void toggleNotifications()}>
        Notifications {setting}
      </Button>
      <Button look="quiet" onClick={() => dialog.set({ name: "keys" })}>
        Keys
      </Button>
      <Button look="quiet" onClick={() => void forget().then(() => location.reload())}>
        Sign out
      </Button>
    </div>
  );
}
