import type { Process } from "@agenthost/client";
import { useAgentHost } from "@agenthost/client/react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";

import { describeExit } from "../format.js";
import { usePolled } from "../state/hooks.js";
import { useOverview } from "../state/overview.js";
import { OutputTail } from "../state/processes.js";
import { useSelected } from "../state/store.js";
import { ConfirmButton } from "./ConfirmButton.js";
import { Elapsed, Problem } from "./parts.js";

export function Processes({ workspaceId }: { workspaceId: string }): ReactNode {
  const processes = useSelected(useOverview().processes, (lists) => lists.get(workspaceId)) ?? [];
  // One at a time, since each is polled. The first to appear stays open, or a new one would take it away mid-read.
  const [shown, setShown] = useState<string>();
  const latest = processes.at(-1);
  if (shown === undefined && latest) setShown(latest.processId);
  return (
    <section className="listing" aria-label="Background processes">
      <h3>Background processes</h3>
      {processes.length === 0 && (
        <p className="note">
          None. <code>agenthost bg -- COMMAND</code> starts one.
        </p>
      )}
      <ul>
        {processes.toReversed().map((process) => {
          const open = process.processId === shown;
          const toggle = () => setShown(open ? "" : process.processId);
          return <ProcessRow key={process.processId} process={process} open={open} onToggle={toggle} />;
        })}
      </ul>
    </section>
  );
}

function ProcessRow({ process, open, onToggle }: { process: Process; open: boolean; onToggle: () => void }): ReactNode {
  const host = useAgentHost();
  const overview = useOverview();
  const { processId, command, running, killed, exitCode, signal } = process;
  const kill = async () => {
    await host.processes.killProcess({ processId });
    overview.refreshProcesses();
  };
  const outcome = killed ? "Killed" : exitCode < 0 ? "Ended" : describeExit(exitCode, signal);
  const failed = !killed && (exitCode > 0 || signal > 0);
  return (
    <li>
      <div className="listed">
        <button className="disclosure clip" aria-expanded={open} title={command} onClick={onToggle}>
          <code>{command}</code>
        </button>
        {running ? (
          <>
            <span className="state working">
              Running for <Elapsed since={process.startedAt} />
            </span>
            <ConfirmButton
              label="Kill"
              title="Kill this process?"
              consequence="It will end, with everything that it started."
              onConfirm={kill}
            />
          </>
        ) : (
          <span className="aside">
            <span className={failed ? "state failed" : "state"}>{outcome}</span>, <Elapsed since={process.endedAt} />{" "}
            ago
          </span>
        )}
      </div>
      {open && <Output process={process} />}
    </li>
  );
}

function Output({ process }: { process: Process }): ReactNode {
  const host = useAgentHost();
  const [tail] = useState(() => new OutputTail(host, process));
  const { value, error } = usePolled(tail.read, 500);
  const box = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [value]);

  return (
    <div className="output">
      <pre
        ref={box}
        role="log"
        aria-label="Output"
        aria-live="off"
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          following.current = scrollHeight - scrollTop - clientHeight < 8;
        }}
      >
        {value && (value.text || <i>No output.</i>)}
      </pre>
      {value?.cut && (
        <p className="note">
          Earlier output is left out. <code>agenthost bg logs {process.processId}</code> prints all that is kept.
        </p>
      )}
      <Problem text={error} />
    </div>
  );
}
