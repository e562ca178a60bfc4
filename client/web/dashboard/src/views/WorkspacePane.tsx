import { PaneIcon, useTerminalAgentBindings } from "@agenthost/client/react";
import type { ReactNode } from "react";

import { Button, useLive } from "../kit.js";
import { useModel } from "../state/model.js";
import { agentRoute, linkTo } from "../state/route.js";
import { useSelected } from "../state/store.js";
import { openLaunchDialog } from "./chrome.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { EndedList } from "./EndedPane.js";
import { StateWord, WorkspaceName } from "./parts.js";
import { Processes } from "./Processes.js";

export function WorkspacePane({ workspaceId }: { workspaceId: string }): ReactNode {
  const { overview } = useModel();
  const group = useSelected(overview.groups, () => overview.group(workspaceId));
  const bindings = useTerminalAgentBindings(workspaceId);
  return (
    <div className="page">
      <header className="section-head">
        <div className="pane-title">
          <h2 className="clip">
            <WorkspaceName id={workspaceId} /> {group?.host && <bdi className="tag">{group.host}</bdi>}
          </h2>
          <p className="ah-prose">{workspaceId.startsWith("/") ? workspaceId : "Workspace"}</p>
        </div>
        <Button off={!useLive()} onClick={openLaunchDialog}>
          Launch here
        </Button>
        <CloseWorkspace workspaceId={workspaceId} />
      </header>
      {group && group.rows.length > 0 && (
        <section aria-label="Terminals">
          <h3>Terminals</h3>
          <ul className="listed">
            {group.rows.map(({ terminalId, name }) => {
              const binding = bindings.find((it) => it.terminalId === terminalId);
              return (
                <li key={terminalId} className="line">
                  <PaneIcon workspaceId={workspaceId} terminalId={terminalId} size={28} />
                  <a className="two-lines" href={linkTo(agentRoute({ workspaceId, terminalId }))}>
                    <bdi className="clip">{name}</bdi>
                  </a>
                  {binding && <StateWord binding={binding} />}
                </li>
              );
            })}
          </ul>
        </section>
      )}
      <Processes workspaceId={workspaceId} />
      <section aria-label="Ended" tabIndex={-1}>
        <h3>Ended conversations</h3>
        <EndedList workspaceId={workspaceId} />
      </section>
    </div>
  );
}

function CloseWorkspace({ workspaceId }: { workspaceId: string }): ReactNode {
  const model = useModel();
  const { host, overview } = model;
  const rows = useSelected(overview.groups, () => overview.group(workspaceId))?.rows ?? [];
  const running = useSelected(overview.processes, (lists) => lists.get(workspaceId))?.filter((it) => it.running) ?? [];
  const { hosted = [], external = [] } = Object.groupBy(rows, ({ terminalId, terminal }) =>
    (host.mirror.binding(workspaceId, terminalId) ?? terminal)?.external ? "external" : "hosted",
  );
  if (hosted.length + running.length === 0) return null;

  const close = async () => {
    // CloseWorkspace would forget an external agent that works on, and list its conversation as one to resume.
    if (external.length === 0) await host.agents.closeWorkspace({ workspaceId });
    else {
      for (const { terminalId } of hosted) await host.terminals.disposeTerminal({ terminalId });
      for (const { processId } of running) await host.processes.killProcess({ processId });
    }
    overview.refresh(workspaceId);
    overview.refreshProcesses();
  };
  return (
    <ConfirmButton label="Close workspace" title={`Close ${model.workspaceName(workspaceId)}?`} onConfirm={close}>
      <Names title="These will end" names={[...hosted.map(({ name }) => name), ...running.map(({ command }) => command)]} />
      <Names title="These go on, since other programs own their terminals" names={external.map(({ name }) => name)} />
    </ConfirmButton>
  );
}

function Names({ title, names }: { title: string; names: string[] }): ReactNode {
  if (names.length === 0) return null;
  return (
    <div>
      <p>{title}:</p>
      <ul className="names" aria-label={title}>
        {names.map((name, at) => (
          <li key={at} className="ah-prose">
            {name}
          </li>
        ))}
      </ul>
    </div>
  );
}
