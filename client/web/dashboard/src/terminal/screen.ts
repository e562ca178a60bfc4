import "@xterm/xterm/css/xterm.css";

import type { StreamOutputResponse } from "@agenthost/client";
import { Terminal } from "@xterm/xterm";

import { openUnderStrictPolicy } from "./csp.js";

const FONT_FAMILY = 'ui-monospace, "SF Mono", Menlo, "Cascadia Mono", "DejaVu Sans Mono", monospace';
const FONT_SIZE = 13;
const MIN_FONT_SIZE = 9;
const SCROLL_BAR_WIDTH = 14;
const FULL_RESET = "\x1bc";

// Dark in both themes, because the host tells programs that their background is.
const THEME = {
  background: "#0d1015",
  foreground: "#dfe3ea",
  cursor: "#dfe3ea",
  selectionBackground: "#34507f",
  blue: "#6ea3f7",
  brightBlack: "#7f8896",
};

export interface ScreenEvents {
  onInput: (data: string | Uint8Array) => void;
  onTitle: (title: string) => void;
  onLeave: () => void;
}

/** An xterm.js terminal that keeps the size of the host's, since others may be watching, and shrinks its font to fit. */
export class Screen {
  readonly #terminal: Terminal;
  readonly #frame: HTMLElement;
  readonly #removeStyles: () => void;
  readonly #observer = new ResizeObserver(() => this.#fitFont());
  /** A disposed terminal calls nobody back, and an unsettled write would hold the shared stream. */
  readonly #writes = new Set<() => void>();

  constructor(frame: HTMLElement, { onInput, onTitle, onLeave }: ScreenEvents) {
    const terminal = new Terminal({ fontFamily: FONT_FAMILY, fontSize: FONT_SIZE, scrollback: 5000, theme: THEME });
    this.#terminal = terminal;
    this.#frame = frame;
    this.#removeStyles = openUnderStrictPolicy(terminal, frame);
    this.#observer.observe(frame);

    terminal.onData(onInput);
    terminal.onBinary((data) => onInput(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
    terminal.onTitleChange(onTitle);
    // Tab belongs to the program, so the keyboard needs another way out.
    terminal.attachCustomKeyEventHandler((event) => {
      const leaving = event.ctrlKey && (event.key === "]" || event.code === "BracketRight");
      if (leaving && event.type === "keydown") onLeave();
      return !leaving;
    });
  }

  draw({ data, redraw, cols, rows }: StreamOutputResponse): Promise<void> {
    const terminal = this.#terminal;
    if (redraw) terminal.write(FULL_RESET);
    if (cols !== terminal.cols || rows !== terminal.rows) {
      terminal.resize(cols, rows);
      this.#fitFont();
    }
    return new Promise((resolve) => {
      this.#writes.add(resolve);
      terminal.write(data, () => {
        this.#writes.delete(resolve);
        resolve();
      });
    });
  }

  set readOnly(readOnly: boolean) {
    this.#terminal.options.disableStdin = readOnly;
  }

  /** The size that would fill the frame at the normal font size, within the host's bounds. */
  roomySize(): { cols: number; rows: number } {
    this.#terminal.options.fontSize = FONT_SIZE;
    const { across, down } = this.#room();
    const { cols, rows } = this.#terminal;
    this.#fitFont();
    return { cols: clamp(Math.floor(cols * across), 2, 1000), rows: clamp(Math.floor(rows * down), 1, 500) };
  }

  dispose(): void {
    this.#observer.disconnect();
    this.#terminal.dispose();
    this.#removeStyles();
    for (const resolve of this.#writes) resolve();
  }

  /** How many times the screen fits into the frame. */
  #room(): { across: number; down: number } {
    const screen = this.#frame.querySelector<HTMLElement>(".xterm-screen");
    return {
      across: (this.#frame.offsetWidth - SCROLL_BAR_WIDTH) / (screen?.offsetWidth || 1),
      down: this.#frame.offsetHeight / (screen?.offsetHeight || 1),
    };
  }

  #fitFont(): void {
    for (let size = FONT_SIZE; size >= MIN_FONT_SIZE; size -= 0.5) {
      this.#terminal.options.fontSize = size;
      const { across, down } = this.#room();
      if (across >= 1 && down >= 1) return;
    }
  }
}

function clamp(value: number, min: number, max: number): number {
  return Math.min(Math.max(value, min), max);
}
