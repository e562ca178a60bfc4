import type { Process } from "@agenthost/client";
import { ProcessOutput } from "@agenthost/client/components";
import { type ReactNode, useState } from "react";

import { describeExit } from "../kit.js";
import { useModel } from "../state/model.js";
import { useSelected } from "../state/store.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { Ago, Elapsed } from "./parts.js";

export function Processes({ workspaceId }: { workspaceId: string }): ReactNode {
  const processes = useSelected(useModel().overview.processes, (lists) => lists.get(workspaceId)) ?? [];
  // One at a time, since each is polled. The first to appear stays open, or a new one would take it away mid-read.
  const [shown, setShown] = useState<string>();
  const latest = processes.at(-1);
  if (shown === undefined && latest) setShown(latest.processId);
  return (
    <section aria-label="Background processes" tabIndex={-1}>
      <h3>Background processes</h3>
      {processes.length === 0 && (
        <p className="ah-soft">
          None. <code>agenthost bg -- COMMAND</code> starts one.
        </p>
      )}
      <ul className="listed">
        {processes.map((process) => {
          const open = process.processId === shown;
          const toggle = () => setShown(open ? "" : process.processId);
          return <ProcessRow key={process.processId} process={process} open={open} onToggle={toggle} />;
        })}
      </ul>
    </section>
  );
}

function ProcessRow({ process, open, onToggle }: { process: Process; open: boolean; onToggle: () => void }): ReactNode {
  const { host, overview } = useModel();
  const { processId, command, running, killed, exitCode, signal } = process;
  const kill = async () => {
    await host.processes.killProcess({ processId });
    overview.refreshProcesses();
  };
  const failed = !killed && (exitCode > 0 || signal > 0);
  return (
    <li>
      <div className="line">
        <button className="disclosure clip" aria-expanded={open} title={command} onClick={onToggle}>
          <code>{command}</code>
        </button>
        {running ? (
          <>
            <span className="state working">
              Running for <Elapsed since={process.startedAt} />
            </span>
            <ConfirmButton label="Kill" title="Kill this process?" onConfirm={kill}>
              <pre className="command">{command}</pre>
              <p>It will end, with everything that it started.</p>
            </ConfirmButton>
          </>
        ) : (
          <span className={failed ? "state failed" : "state"}>
            {killed ? "Killed" : describeExit(exitCode, signal)}, <Ago at={process.endedAt} />
          </span>
        )}
      </div>
      {open && (
        <div className="output">
          <ProcessOutput processId={processId} />
        </div>
      )}
    </li>
  );
}
