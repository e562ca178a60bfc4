import "@xterm/xterm/css/xterm.css";

import type { StreamOutputResponse } from "@agenthost/client";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";

import { openUnderStrictPolicy } from "./csp.js";

const FONT_FAMILY = 'ui-monospace, "SF Mono", Menlo, "Cascadia Mono", "DejaVu Sans Mono", monospace';
const FONT_SIZE = 13;
const MIN_FONT_SIZE = 10;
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
  #lastRowShown: number | undefined;

  constructor(frame: HTMLElement, { onInput, onTitle, onLeave }: ScreenEvents) {
    const terminal = new Terminal({
      fontFamily: FONT_FAMILY,
      fontSize: FONT_SIZE,
      lineHeight: 1.1,
      scrollback: 5000,
      theme: THEME,
      allowProposedApi: true,
    });
    // By default it takes an emoji for one column, where the host and the programs count two.
    terminal.loadAddon(new Unicode11Addon());
    terminal.unicode.activeVersion = "11";
    this.#terminal = terminal;
    this.#frame = frame;
    this.#removeStyles = openUnderStrictPolicy(terminal, frame);
    this.#observer.observe(frame);

    terminal.onData(onInput);
    terminal.onBinary((data) => onInput(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
    terminal.onTitleChange(onTitle);
    terminal.onWriteParsed(() => this.#showLastRow());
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
    const room = this.#room();
    this.#fitFont();
    return room;
  }

  dispose(): void {
    this.#observer.disconnect();
    this.#terminal.dispose();
    this.#removeStyles();
    for (const resolve of this.#writes) resolve();
  }

  #cell(): { width: number; height: number } {
    const screen = this.#frame.querySelector<HTMLElement>(".xterm-screen");
    const { cols, rows } = this.#terminal;
    return { width: (screen?.offsetWidth || 1) / cols, height: (screen?.offsetHeight || 1) / rows };
  }

  /** How many cells fit into the frame at the current font size. */
  #room(): { cols: number; rows: number } {
    const { width, height } = this.#cell();
    const cols = Math.floor((this.#frame.clientWidth - SCROLL_BAR_WIDTH) / width);
    return { cols: clamp(cols, 2, 1000), rows: clamp(Math.floor(this.#frame.clientHeight / height), 1, 500) };
  }

  /** By width alone: the height changes with each question and reply, and the text should not jump with it. */
  #fitFont(): void {
    for (let size = FONT_SIZE; size >= MIN_FONT_SIZE; size -= 0.5) {
      this.#terminal.options.fontSize = size;
      if (this.#room().cols >= this.#terminal.cols) break;
    }
    this.#lastRowShown = undefined;
    this.#showLastRow();
  }

  /** Scrolls a screen that is taller than its frame to where its text ends, when that has moved. */
  #showLastRow(): void {
    const buffer = this.#terminal.buffer.active;
    let row = this.#terminal.rows - 1;
    while (
      row > buffer.cursorY &&
      !buffer
        .getLine(buffer.baseY + row)
        ?.translateToString()
        .trim()
    )
      row -= 1;
    if (row === this.#lastRowShown) return;
    this.#lastRowShown = row;
    this.#frame.scrollTop = (row + 1) * this.#cell().height - this.#frame.clientHeight;
  }
}

function clamp(value: number, min: number, max: number): number {
  return Math.min(Math.max(value, min), max);
}
