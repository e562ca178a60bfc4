import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";

import type { AgentHost } from "../../index.js";
import { CALL_TIMEOUT_MS } from "../../polling.js";
import { useAgentHost } from "../../react/index.js";
import { Button } from "../parts.js";
import { describeError } from "../words.js";
import { Screen } from "./screen.js";

const INTERVAL_MS = 500;
/** A process that is further ahead than this is joined near its end. */
const TAIL_BYTES = 1n << 20n;
const SCROLLBACK = 20_000;
/** Cancels a control sequence that a gap has cut, and resets the colours. */
const AFTER_GAP = "\x18\x1b[m\n";

/** A background process's output, drawn as a terminal's is. New output moves neither the view nor a selection. */
export function ProcessOutput({ processId }: { processId: string }): ReactNode {
  const host = useAgentHost();
  const frame = useRef<HTMLDivElement>(null);
  const screen = useRef<Screen>(undefined);
  const [cut, setCut] = useState(false);
  const [error, setError] = useState<string>();

  useEffect(() => {
    if (!frame.current) return;
    const fit = () => {
      const room = view.room();
      if (room) view.terminal.resize(room.cols, room.rows);
    };
    // Its output went to a pipe, where nothing turns a line feed into a new line.
    const options = { convertEol: true, disableStdin: true, scrollback: SCROLLBACK };
    const view = new Screen(frame.current, fit, { ...options, cursorInactiveStyle: "none" });
    screen.current = view;
    fit();
    const stopped = new AbortController();
    void follow(host, processId, view, stopped.signal, { onCut: () => setCut(true), onError: setError });
    return () => {
      stopped.abort();
      view.dispose();
    };
  }, [host, processId]);

  const scroll = (event: KeyboardEvent) => {
    const terminal = screen.current?.terminal;
    if (!terminal) return;
    const [page, all] = [terminal.rows - 1, terminal.buffer.active.length];
    const lines = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -all, End: all }[event.key];
    if (lines === undefined) return;
    event.preventDefault();
    terminal.scrollLines(lines);
  };
  return (
    <section className="ah ah-terminal" aria-label="Output">
      <div ref={frame} className="ah-screen" role="group" aria-label="Its lines" tabIndex={0} onKeyDown={scroll} />
      <div className="ah-terminal-bar">
        <bdi>{cut && `Earlier output is left out. “agenthost bg logs ${processId}” prints all that is kept.`}</bdi>
        <span role="status">{error}</span>
        <Button title="Copy the selection, or everything" onClick={() => screen.current?.copy()}>
          Copy
        </Button>
      </div>
    </section>
  );
}

async function follow(
  host: AgentHost,
  processId: string,
  screen: Screen,
  signal: AbortSignal,
  { onCut, onError }: { onCut: () => void; onError: (error?: string) => void },
): Promise<void> {
  const options = { signal, timeoutMs: CALL_TIMEOUT_MS };
  let [offset, printed] = [0n, 0n];
  const readOn = async () => {
    const skips = printed - offset > TAIL_BYTES;
    const request = { processId, offset: skips ? printed - TAIL_BYTES : offset };
    const { data, nextOffset, lostBytes, process } = await host.processes.readProcessOutput(request, options);
    if (signal.aborted) return false;
    const hasGap = skips || lostBytes > 0n;
    if (hasGap && offset > 0n) await screen.write(AFTER_GAP);
    await screen.write(data);
    if (hasGap || screen.terminal.buffer.normal.baseY >= SCROLLBACK) onCut();
    [offset, printed] = [nextOffset, process?.outputBytes ?? nextOffset];
    onError(undefined);
    return process?.running || offset < printed;
  };
  while (!signal.aborted) {
    try {
      if (!document.hidden && !(await readOn())) return;
    } catch (error) {
      if (!signal.aborted) onError(describeError(error));
    }
    await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
  }
}
