import type { StreamOutputResponse } from "../../index.js";
import { SETTLE_MS } from "../hooks.js";
import { Screen, type Size } from "./screen.js";

const FULL_RESET = "\x1bc";
const RESIZE_DELAY_MS = 150;
/** In less, agents cut their dialogs short. The font shrinks instead. */
const SMALLEST: Size = { cols: 50, rows: 24 };
const LARGEST: Size = { cols: 1000, rows: 500 };
/** A terminal that needs no smaller share of the normal font is left as it is, since others may be watching. */
const READABLE_SHARE = 0.9;

export interface ViewerEvents {
  onInput: (data: string | Uint8Array) => void;
  /** Keys were dropped, since they were typed as a question came. */
  onHeld: () => void;
  onTitle: (title: string) => void;
  /** Asks the host for this size. */
  onResize?: (size: Size) => void;
}

/**
 * Shows a host's terminal whole. It asks for another size only when something happens here: it opens, its frame
 * changes or a person enters it. So two viewers never fight, and the one that was not used last scales its font.
 */
export class Viewer {
  readonly screen: Screen;
  readonly #events: ViewerEvents;
  #hasDrawn = false;
  #asked: Size | undefined;
  #resizing: ReturnType<typeof setTimeout> | undefined;
  #heldUntil = 0;

  constructor(frame: HTMLElement, events: ViewerEvents) {
    this.#events = events;
    this.screen = new Screen(frame, () => this.#fit());
    const { terminal } = this.screen;
    terminal.onData((data) => this.#take(data));
    terminal.onBinary((data) => events.onInput(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
    terminal.onTitleChange(events.onTitle);
    terminal.textarea?.addEventListener("focus", () => this.fill());
  }

  draw({ data, redraw, cols, rows }: StreamOutputResponse): Promise<void> {
    const { terminal } = this.screen;
    if (redraw) terminal.write(FULL_RESET);
    if (cols !== terminal.cols || rows !== terminal.rows) {
      terminal.resize(cols, rows);
      this.screen.fitFont();
    }
    if (!this.#hasDrawn) {
      this.#hasDrawn = true;
      this.#fit();
    }
    return this.screen.write(data);
  }

  set readOnly(readOnly: boolean) {
    this.screen.terminal.options.disableStdin = readOnly;
  }

  /** Drops keys until the typing pauses. In an agent's dialog, the next "y" or Enter of a sentence would approve. */
  holdKeys(): void {
    this.#heldUntil = performance.now() + SETTLE_MS;
  }

  /** Asks for the size that fills the frame. */
  fill(): void {
    const room = this.screen.room();
    if (!room || !this.#hasDrawn) return;
    const bounded = (side: keyof Size) => Math.min(Math.max(room[side], SMALLEST[side]), LARGEST[side]);
    this.#asked = { cols: bounded("cols"), rows: bounded("rows") };
    if (!this.#hasAskedSize()) this.#events.onResize?.(this.#asked);
  }

  dispose(): void {
    clearTimeout(this.#resizing);
    this.screen.dispose();
  }

  #take(data: string): void {
    // A program that asks for them is told of the focus, which is no typing.
    if (performance.now() >= this.#heldUntil || ["\x1b[I", "\x1b[O"].includes(data)) return this.#events.onInput(data);
    this.holdKeys();
    this.#events.onHeld();
  }

  #hasAskedSize(): boolean {
    const { cols, rows } = this.screen.terminal;
    return this.#asked?.cols === cols && this.#asked.rows === rows;
  }

  #fit(): void {
    this.screen.fitFont();
    clearTimeout(this.#resizing);
    this.#resizing = setTimeout(() => {
      const [room, { cols, rows }] = [this.screen.room(), this.screen.terminal];
      const isCramped = room && Math.min(room.cols / cols, room.rows / rows) < READABLE_SHARE;
      if (isCramped || this.#hasAskedSize()) this.fill();
    }, RESIZE_DELAY_MS);
  }
}
