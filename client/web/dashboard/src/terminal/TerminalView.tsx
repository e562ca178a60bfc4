import { useAgentHost } from "@agenthost/client/react";
import { type ReactNode, useEffect, useRef, useState, useSyncExternalStore } from "react";

import { describeError, describeExit } from "../format.js";
import { useAction, useLive } from "../state/hooks.js";
import { Screen } from "./screen.js";

export function TerminalView({ terminalId }: { terminalId: string }): ReactNode {
  const host = useAgentHost();
  const frame = useRef<HTMLDivElement>(null);
  const screen = useRef<Screen>(undefined);
  const [title, setTitle] = useState("");
  const [size, setSize] = useState("");
  const [live, setLive] = useState(false);
  const [ending, setEnding] = useState<string>();
  const [inputError, setInputError] = useState<string>();
  const resize = useAction();

  useEffect(() => {
    if (!frame.current) return;
    const view = new Screen(frame.current, {
      onTitle: setTitle,
      onLeave: () => document.querySelector("main")?.focus(),
      onInput: (data) => {
        host.write(terminalId, data).then(
          () => setInputError(undefined),
          (error: unknown) => setInputError(`Some of your typing may be lost. ${describeError(error)}`),
        );
      },
    });
    screen.current = view;
    return () => view.dispose();
  }, [host, terminalId]);

  const watching = useMayWatch() && ending === undefined;
  useEffect(() => {
    if (!watching) return;
    const unwatch = host.watchOutput(terminalId, {
      onOutput: (output) => {
        setSize(`${output.cols}×${output.rows}`);
        return screen.current?.draw(output);
      },
      onLive: setLive,
      onExit: ({ code, signal }) => setEnding(describeExit(code, signal)),
      onError: (error) => setEnding(describeError(error)),
    });
    return () => {
      unwatch();
      setLive(false);
    };
  }, [host, terminalId, watching]);

  // Nobody should type at a screen that may be out of date.
  const writable = live && !ending;
  useEffect(() => {
    if (screen.current) screen.current.readOnly = !writable;
  }, [writable]);

  const fit = () => resize.run(() => host.terminals.resizeTerminal({ terminalId, ...screen.current?.roomySize() }));
  const notice = ending ?? inputError ?? resize.error ?? (live ? undefined : "Connecting…");
  return (
    <section className="console" aria-label="Terminal">
      <div className="console-frame" ref={frame} />
      <div className="console-bar">
        <bdi className="clip">{title}</bdi>
        <span role="status" className="console-notice">
          {notice}
        </span>
        <span className="console-hint">
          <kbd>Ctrl+]</kbd> leaves
        </span>
        <span>{size}</span>
        <button onClick={fit} disabled={!writable} title="Resize the terminal to this window, for every viewer">
          Fit
        </button>
      </div>
    </section>
  );
}

/**
 * A hidden tab gives its connection back, and gets a redraw when it returns. No watch begins before the bindings are
 * current, since it would wake an agent that has hibernated meanwhile.
 */
function useMayWatch(): boolean {
  const hidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);
  const current = useLive();
  const [begun, setBegun] = useState(false);
  const may = !hidden && (begun || current);
  if (may !== begun) setBegun(may);
  return may;
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
