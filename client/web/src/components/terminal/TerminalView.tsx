import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";

import { useAgentHost } from "../../react/index.js";
import { useHidden, useLive, useTypingGuard } from "../hooks.js";
import { Button } from "../parts.js";
import { describeError, describeExit } from "../words.js";
import { Viewer } from "./viewer.js";

export interface TerminalViewProps {
  terminalId: string;
  /** Never resize the host's terminal, and only scale the font to fit. */
  keepSize?: boolean;
}

/** What a phone's keyboard lacks. Arrows have another code while a program asks for that. */
const KEYS = [
  ["Esc", "\x1b"],
  ["Tab", "\t"],
  ["Ctrl+C", "\x03"],
  ["Left", "\x1b[D", "←"],
  ["Down", "\x1b[B", "↓"],
  ["Up", "\x1b[A", "↑"],
  ["Right", "\x1b[C", "→"],
] as const;

/** A live terminal that fills its parent. Showing it wakes a hibernated agent, and keeps it awake. */
export function TerminalView(props: TerminalViewProps): ReactNode {
  return <OneTerminal key={props.terminalId} {...props} />;
}

function OneTerminal({ terminalId, keepSize }: TerminalViewProps): ReactNode {
  const host = useAgentHost();
  const guard = useTypingGuard();
  const frame = useRef<HTMLDivElement>(null);
  const viewer = useRef<Viewer>(undefined);
  const [title, setTitle] = useState("");
  const [size, setSize] = useState("");
  const [live, setLive] = useState(false);
  const [ending, setEnding] = useState<string>();
  const [lost, setLost] = useState<string>();

  useEffect(() => {
    if (!frame.current) return;
    const view = new Viewer(frame.current, {
      onTitle: setTitle,
      onHeld: () => setLost("A question came as you typed, so your keys were not sent. Pause, and read it."),
      onInput: (data) => {
        host.write(terminalId, data).then(
          () => setLost(undefined),
          (error: unknown) => setLost(`Some of your typing may be lost. ${describeError(error)}`),
        );
      },
      // Where the host refuses, the scaled font still shows everything.
      onResize: (size) => keepSize || void host.terminals.resizeTerminal({ terminalId, ...size }).catch(() => false),
    });
    viewer.current = view;
    const stop = host.mirror.onChange(({ before, after }) => {
      const asks = before && after?.terminalId === terminalId && after.questionId;
      if (asks && after.questionId !== before.questionId) view.holdKeys();
    });
    return () => {
      stop();
      view.dispose();
    };
  }, [host, terminalId, keepSize]);

  const watching = useMayWatch() && ending === undefined;
  useEffect(() => {
    if (!watching) return;
    const unwatch = host.watchOutput(terminalId, {
      onOutput: (output) => {
        setSize(`${output.cols}×${output.rows}`);
        return viewer.current?.draw(output);
      },
      onLive: setLive,
      onExit: ({ code, signal }) => setEnding(describeExit(code, signal)),
      onError: (error) => setEnding(describeError(error)),
    });
    return () => {
      unwatch();
      setLive(false);
    };
  }, [host, terminalId, keepSize, watching]);

  // Nobody should type at a screen that may be out of date.
  const writable = live && !ending;
  useEffect(() => {
    if (viewer.current) viewer.current.readOnly = !writable;
  }, [writable, keepSize]);

  const enter = (event: KeyboardEvent) => {
    if (event.target !== frame.current || event.key !== "Enter" || event.defaultPrevented) return;
    event.preventDefault();
    viewer.current?.screen.terminal.focus();
  };
  const press = (keys: string) => {
    const terminal = viewer.current?.screen.terminal;
    terminal?.input(terminal.modes.applicationCursorKeysMode ? keys.replace("[", "O") : keys);
  };
  return (
    <section className="ah ah-terminal" aria-label="Terminal" aria-busy={!writable && !ending} {...guard}>
      <div
        ref={frame}
        className="ah-screen"
        role="group"
        aria-label="Screen. Enter starts typing, and Ctrl+] stops."
        tabIndex={0}
        onKeyDown={enter}
      />
      <div className="ah-touch-keys">
        {KEYS.map(([name, keys, sign]) => (
          // It leaves the focus in the terminal, and so the phone's keyboard open.
          <Button key={name} aria-label={name} onPointerDown={(it) => it.preventDefault()} onClick={() => press(keys)}>
            {sign ?? name}
          </Button>
        ))}
      </div>
      <div className="ah-terminal-bar">
        <bdi>{title}</bdi>
        <span role="status">{ending ?? lost ?? (live ? undefined : "Connecting…")}</span>
        <span className="ah-hint-outside">Enter to type</span>
        <span className="ah-hint-inside">Ctrl+] leaves</span>
        <span>{size}</span>
        <Button title="Copy the selection, or everything" onClick={() => viewer.current?.screen.copy()}>
          Copy
        </Button>
      </div>
    </section>
  );
}

/**
 * A hidden tab stops watching, and gets a redraw when it returns. No watch begins before the bindings are current,
 * since it would wake an agent that has hibernated meanwhile.
 */
function useMayWatch(): boolean {
  const hidden = useHidden();
  const current = useLive();
  const [begun, setBegun] = useState(false);
  const may = !hidden && (begun || current);
  if (may !== begun) setBegun(may);
  return may;
}
