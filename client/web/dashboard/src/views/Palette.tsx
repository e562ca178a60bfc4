import { type KeyboardEvent, type ReactNode, useEffect, useState } from "react";

import { type Model, useModel } from "../state/model.js";
import { agentRoute, go, type Route } from "../state/route.js";
import { dialog, openLaunchDialog } from "./chrome.js";
import { Dialog, standing } from "./parts.js";

const MAX_SHOWN = 40;

interface Choice {
  label: string;
  note?: string;
  /** More words to find it by. */
  also?: string;
  take: () => void;
}

/** Finds anything by a few letters. It only ever opens things, so a stray Enter does no harm. */
export function Palette({ onClose }: { onClose: () => void }): ReactNode {
  return (
    <Dialog title="Go to" className="palette" onClose={onClose}>
      {(close) => <Choices close={close} />}
    </Dialog>
  );
}

function Choices({ close }: { close: () => void }): ReactNode {
  const model = useModel();
  // As they were when it opened, so that none moves under Enter.
  const [all] = useState(() => choicesIn(model));
  const [query, setQuery] = useState("");
  const [active, setActive] = useState(0);
  useEffect(() => void document.getElementById(`choice-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  const words = query.toLowerCase().split(/\s+/);
  const has = (text: string) => words.every((word) => text.toLowerCase().includes(word));
  const matches = all.filter(({ label, note = "", also = "" }) => has(`${label} ${note} ${also}`));
  const shown = matches.sort((a, b) => Number(has(b.label)) - Number(has(a.label))).slice(0, MAX_SHOWN);
  const take = (choice: Choice | undefined) => {
    if (!choice) return;
    close();
    choice.take();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const by = { ArrowDown: 1, ArrowUp: shown.length - 1 }[event.key];
    if (by !== undefined) setActive((active + by) % shown.length || 0);
    else if (event.key === "Enter" && !event.nativeEvent.isComposing) take(shown[active]);
    else return;
    event.preventDefault();
  };
  return (
    <>
      <input
        className="ah-input"
        role="combobox"
        aria-label="Agent, workspace or command"
        aria-expanded={shown.length > 0}
        aria-controls="choices"
        aria-activedescendant={shown[active] && `choice-${active}`}
        placeholder="Agent, workspace or command"
        spellCheck={false}
        value={query}
        onChange={(event) => {
          setQuery(event.target.value);
          setActive(0);
        }}
        onKeyDown={onKeyDown}
      />
      <ul id="choices" role="listbox" aria-label="Matches" hidden={shown.length === 0}>
        {shown.map((choice, at) => (
          <li key={at} id={`choice-${at}`} role="option" aria-selected={at === active} onClick={() => take(choice)}>
            <bdi className="clip">{choice.label}</bdi>
            <span className={`state ${choice.note}`}>{choice.note}</span>
          </li>
        ))}
      </ul>
      {shown.length === 0 && <p className="ah-soft">Nothing matches.</p>}
      <button className="ah-button for-touch" onClick={close}>
        Cancel
      </button>
    </>
  );
}

function choicesIn(model: Model): Choice[] {
  const open = (to: Route) => () => {
    go(to);
    requestAnimationFrame(() => document.querySelector("main")?.focus());
  };
  const { host, overview, ended } = model;
  const terminals = overview.groups.value.flatMap(({ workspaceId, rows }) =>
    rows.map(({ terminalId, name }): Choice => {
      const binding = host.mirror.binding(workspaceId, terminalId);
      const label = binding ? model.fullName(binding) : `${name} in ${model.workspaceName(workspaceId)}`;
      const also = `${workspaceId} ${binding?.agentId}`;
      return { label, note: binding && standing(binding), also, take: open(agentRoute({ workspaceId, terminalId })) };
    }),
  );
  const workspaces = [...model.names.value].map(([workspace, label]) => {
    return { label, note: "workspace", also: workspace, take: open({ view: "workspace", workspace }) };
  });
  const conversations = [...(ended.byWorkspace.value ?? [])].flatMap(([workspace, sessions]) =>
    sessions
      .filter(({ title }) => title)
      .map(({ title, agentSessionId: session }) => {
        return { label: title, note: "ended", also: workspace, take: open({ view: "conversation", workspace, session }) };
      }),
  );
  return [
    ...terminals.filter(({ note }) => note === "waiting"),
    { label: "Inbox", take: open({ view: "inbox" }) },
    { label: "Launch an agent", take: openLaunchDialog },
    ...terminals.filter(({ note }) => note !== "waiting"),
    ...workspaces,
    { label: "Ended conversations", take: open({ view: "ended" }) },
    { label: "Keys", also: "help shortcuts", take: () => dialog.set({ name: "keys" }) },
    ...conversations,
  ];
}
