import type { Binding, Terminal } from "@agenthost/client";
import { AgentIcon, PaneIcon, useTerminalAgentBinding } from "@agenthost/client/react";
import { memo, type ReactNode, useDeferredValue, useState } from "react";

import { workspaceName } from "../format.js";
import { useLive } from "../state/hooks.js";
import { type Group, useOverview } from "../state/overview.js";
import { type Place, samePlace, select, selection } from "../state/selection.js";
import { useSelected, useStore } from "../state/store.js";
import { Elapsed, StateWord } from "./parts.js";

export function Sidebar(): ReactNode {
  return (
    <nav className={useLive() ? "sidebar" : "sidebar stale"} aria-label="Agents">
      <NeedsYou />
      <Workspaces />
    </nav>
  );
}

/** Nobody reads further down a queue than this, and the rest are still in their workspaces. */
const MAX_WAITING_SHOWN = 20;

function NeedsYou(): ReactNode {
  const waiting = useStore(useOverview().waiting);
  if (waiting.length === 0) return null;
  return (
    <section className="needs-you" aria-label="Needs you">
      <h2>
        Needs you <span className="count">{waiting.length}</span>
      </h2>
      <ul tabIndex={0} aria-label="Longest wait first">
        {waiting.slice(0, MAX_WAITING_SHOWN).map((binding) => (
          <WaitingCard key={binding.terminalId} binding={binding} />
        ))}
        {waiting.length > MAX_WAITING_SHOWN && <li className="note">and {waiting.length - MAX_WAITING_SHOWN} more</li>}
      </ul>
    </section>
  );
}

const WaitingCard = memo(function WaitingCard({ binding }: { binding: Binding }): ReactNode {
  return (
    <li>
      <PlaceButton className="waiting-card" place={binding}>
        <AgentIcon agentId={binding.agentId} state={binding.state} size={26} />
        <span className="clip">
          <b>{binding.agentId}</b> in <bdi>{workspaceName(binding.workspaceId)}</bdi>
        </span>
        <Elapsed since={binding.stateSince} />
        <bdi className="asks">{binding.detail || "Waits for an answer in its terminal."}</bdi>
      </PlaceButton>
    </li>
  );
});

function Workspaces(): ReactNode {
  const groups = useStore(useOverview().groups);
  const [filter, setFilter] = useState("");
  const wanted = useDeferredValue(filter).trim().toLowerCase();
  const shown = wanted ? groups.flatMap((group) => matching(group, wanted)) : groups;
  return (
    <>
      <input
        id="filter"
        type="search"
        aria-label="Filter by workspace or agent"
        placeholder="Filter by workspace or agent"
        value={filter}
        onChange={(event) => setFilter(event.target.value)}
      />
      <section id="workspaces" aria-label="Workspaces" tabIndex={0}>
        {shown.map((group) => (
          <Workspace key={group.workspaceId} group={group} />
        ))}
        {shown.length === 0 && <p className="note">{wanted ? "Nothing matches." : "No workspaces."}</p>}
      </section>
    </>
  );
}

function matching(group: Group, wanted: string): Group[] {
  if (group.workspaceId.toLowerCase().includes(wanted)) return [group];
  const rows = group.rows.filter(({ agentId }) => agentId?.toLowerCase().includes(wanted));
  return rows.length > 0 ? [{ ...group, rows }] : [];
}

const Workspace = memo(function Workspace({ group }: { group: Group }): ReactNode {
  const { workspaceId, rows, processes, running } = group;
  const name = workspaceName(workspaceId);
  return (
    <div className="workspace" role="group" aria-label={workspaceId}>
      <h2>
        <PlaceButton className="workspace-name" place={{ workspaceId }}>
          <bdi className="clip">{name}</bdi>
          {name !== workspaceId && <bdi className="clip path">{workspaceId}</bdi>}
          {processes > 0 && (
            <span className="tally" title="Background processes">
              {running > 0 ? `${running} running` : `${processes} ended`}
            </span>
          )}
        </PlaceButton>
      </h2>
      <ul>
        {rows.map(({ terminalId, terminal }) => (
          <TerminalRow key={terminalId} workspaceId={workspaceId} terminalId={terminalId} terminal={terminal} />
        ))}
      </ul>
    </div>
  );
});

const TerminalRow = memo(function TerminalRow(props: Required<Place> & { terminal?: Terminal }): ReactNode {
  const { workspaceId, terminalId, terminal } = props;
  const binding = useTerminalAgentBinding(workspaceId, terminalId);
  const definition = binding?.definitionId.startsWith("custom:") && binding.definitionId.slice("custom:".length);
  const external = (binding ?? terminal)?.external && "external";
  return (
    <li>
      <PlaceButton className="row" place={props}>
        <PaneIcon workspaceId={workspaceId} terminalId={terminalId} />
        <span className="clip">
          {binding?.agentId ?? "terminal"} <bdi className="aside">{definition || external}</bdi>
        </span>
        {binding && <Elapsed since={binding.stateSince} coarse />}
        {binding && <StateWord binding={binding} />}
      </PlaceButton>
    </li>
  );
});

/** Only the selected one is a tab stop, so that Tab gets past a thousand of them. */
function PlaceButton({
  place,
  className,
  children,
}: {
  place: Place;
  className: string;
  children: ReactNode;
}): ReactNode {
  const selected = useSelected(selection, (current) => samePlace(current, place));
  return (
    <button
      className={className}
      data-place={place.terminalId ?? ""}
      aria-current={selected}
      tabIndex={selected ? 0 : -1}
      onClick={() => select(place)}
    >
      {children}
    </button>
  );
}
