import type { Agent } from "@agenthost/client";
import { useAgentHost } from "@agenthost/client/react";
import type { CallOptions } from "@connectrpc/connect";
import { type ReactNode, useCallback, useState } from "react";

import { randomId } from "../format.js";
import { useAction, usePolled } from "../state/hooks.js";
import { useOverview } from "../state/overview.js";
import { select, selection } from "../state/selection.js";
import { useStore } from "../state/store.js";
import { Dialog, Form, Problem } from "./parts.js";

/** No definition has an id like this. */
const SHELL = " shell";

const OPTIONS = {
  another: "Start another, even if one is running there",
  keepShell: "Keep a shell when the agent exits",
  trustWorkspace: "Trust this folder, if the agent asks",
} as const;

export function LaunchDialog({ onClose }: { onClose: () => void }): ReactNode {
  return (
    <Dialog title="Launch an agent" onClose={onClose}>
      {(close) => <LaunchForm close={close} />}
    </Dialog>
  );
}

function LaunchForm({ close }: { close: () => void }): ReactNode {
  const host = useAgentHost();
  const overview = useOverview();
  const groups = useStore(overview.groups);
  const catalog = usePolled(
    useCallback((options: CallOptions) => host.agents.listAgents({}, options), [host]),
    10_000,
  );
  const agents = (catalog.value?.agents ?? []).toSorted((a, b) => Number(b.installed) - Number(a.installed));
  const [workspaceId, setWorkspaceId] = useState(selection.value?.workspaceId ?? "");
  const [picked, setPicked] = useState<string>();
  const [options, setOptions] = useState({ another: false, keepShell: false, trustWorkspace: false });
  const action = useAction();
  const definitionId = picked ?? agents[0]?.agentId ?? SHELL;

  const open = async () => {
    const agentId = agents.find(({ definitionIds }) => definitionIds.includes(definitionId))?.agentId;
    if (!agentId) return (await host.terminals.createTerminal({ workspaceId })).terminal;
    const { another, ...flags } = options;
    const { binding } = await host.agents.getOrCreate({
      workspaceId,
      agentId,
      definitionId: definitionId === agentId ? "" : definitionId,
      reuseKey: another ? `dashboard-${randomId()}` : "",
      ...flags,
    });
    return binding;
  };
  const launch = async () => {
    select(await open());
    overview.refresh(workspaceId);
    close();
  };

  return (
    <Form onSubmit={() => action.run(launch)}>
      <label>
        Workspace
        <input
          required
          list="known-workspaces"
          placeholder="/path/to/project"
          spellCheck={false}
          value={workspaceId}
          onChange={(event) => setWorkspaceId(event.target.value)}
        />
      </label>
      <datalist id="known-workspaces">
        {groups.map((group) => (
          <option key={group.workspaceId} value={group.workspaceId} />
        ))}
      </datalist>
      <label>
        Agent
        <select value={definitionId} onChange={(event) => setPicked(event.target.value)}>
          {agents.flatMap(choices)}
          <option value={SHELL}>No agent, only a shell</option>
        </select>
      </label>
      <fieldset disabled={definitionId === SHELL}>
        {(Object.keys(OPTIONS) as (keyof typeof OPTIONS)[]).map((key) => (
          <label key={key} className="check">
            <input
              type="checkbox"
              checked={options[key]}
              onChange={(event) => setOptions({ ...options, [key]: event.target.checked })}
            />
            {OPTIONS[key]}
          </label>
        ))}
      </fieldset>
      <Problem text={action.error ?? catalog.error} />
      <div className="buttons">
        <button type="button" onClick={close}>
          {action.busy ? "Hide" : "Cancel"}
        </button>
        <button className="primary" disabled={!catalog.value} aria-busy={action.busy}>
          {action.busy ? "Starting…" : "Launch"}
        </button>
      </div>
    </Form>
  );
}

function choices({ agentId, name, definitionIds, installed }: Agent): ReactNode[] {
  return definitionIds.map((id) => (
    <option key={id} value={id}>
      {name || agentId}
      {id !== agentId && ` (${id})`}
      {!installed && " – not installed"}
    </option>
  ));
}
