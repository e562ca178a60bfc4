import { Unicode11Addon } from "@xterm/addon-unicode11";
import { type ITerminalOptions, Terminal } from "@xterm/xterm";

const FONT_FAMILY = 'ui-monospace, "SF Mono", Menlo, "Cascadia Mono", "DejaVu Sans Mono", monospace';
const FONT_SIZE = 13;
const MIN_FONT_SIZE = 4;
const SCROLL_BAR_WIDTH = 14;

// Dark in both themes, because the host tells programs that their background is.
const THEME = {
  background: "#0d1015",
  foreground: "#dfe3ea",
  cursor: "#dfe3ea",
  selectionBackground: "#34507f",
  selectionInactiveBackground: "#2b3d5c",
  blue: "#6ea3f7",
  brightBlack: "#7f8896",
};

export interface Size {
  cols: number;
  rows: number;
}

/** An xterm.js terminal in a frame that takes its place in the order of Tab, since the program wants that key too. */
export class Screen {
  readonly terminal: Terminal;
  readonly #frame: HTMLElement;
  readonly #observer: ResizeObserver;
  readonly #disposed = new AbortController();
  /** A disposed terminal calls nobody back, and an unsettled write would hold the shared stream. */
  readonly #writes = new Set<() => void>();
  /** A cell at the normal font size. Unset while the frame is not laid out. */
  #normalCell: { width: number; height: number } | undefined;

  constructor(frame: HTMLElement, onFrameResize: () => void, options: ITerminalOptions = {}) {
    const terminal = new Terminal({
      fontFamily: FONT_FAMILY,
      fontSize: FONT_SIZE,
      lineHeight: 1.1,
      scrollback: 5000,
      minimumContrastRatio: 4.5,
      theme: THEME,
      allowProposedApi: true,
      ...options,
    });
    // By default it takes an emoji for one column, where the host and the programs count two.
    terminal.loadAddon(new Unicode11Addon());
    terminal.unicode.activeVersion = "11";
    terminal.open(frame);
    terminal.textarea?.setAttribute("tabindex", "-1");
    terminal.attachCustomKeyEventHandler((event) => this.#isForProgram(event));
    this.terminal = terminal;
    this.#frame = frame;
    this.#scrollByTouch();
    this.#observer = new ResizeObserver(onFrameResize);
    this.#observer.observe(frame);
  }

  /** Settles once the bytes are on the screen. */
  write(data: Uint8Array | string): Promise<void> {
    return new Promise((resolve) => {
      this.#writes.add(resolve);
      this.terminal.write(data, () => {
        this.#writes.delete(resolve);
        resolve();
      });
    });
  }

  /** How many cells fit into the frame at the normal font size. */
  room(): Size | undefined {
    const { clientWidth, clientHeight } = this.#frame;
    this.#normalCell ??= this.#cell();
    if (!this.#normalCell || clientWidth === 0 || clientHeight === 0) return undefined;
    const cols = Math.floor((clientWidth - SCROLL_BAR_WIDTH) / this.#normalCell.width);
    return { cols: Math.max(cols, 2), rows: Math.max(Math.floor(clientHeight / this.#normalCell.height), 1) };
  }

  /** Shrinks the font until every row and column is in the frame. */
  fitFont(): void {
    const { terminal } = this;
    const room = this.room();
    if (!room) return;
    const share = Math.min(1, room.cols / terminal.cols, room.rows / terminal.rows);
    // Cells are whole pixels, so the share is only a first guess.
    for (let size = Math.max(Math.ceil(FONT_SIZE * share * 2) / 2, MIN_FONT_SIZE); size >= MIN_FONT_SIZE; size -= 0.5) {
      terminal.options.fontSize = size;
      const { width = 0, height = 0 } = this.#cell() ?? {};
      const fitsAcross = width * terminal.cols <= this.#frame.clientWidth - SCROLL_BAR_WIDTH;
      if (fitsAcross && height * terminal.rows <= this.#frame.clientHeight) return;
    }
  }

  /** Copies the selection, or with none everything. */
  copy(): void {
    const { terminal } = this;
    const [focused, hadSelection] = [document.activeElement as HTMLElement | null, terminal.hasSelection()];
    if (!hadSelection) terminal.selectAll();
    // xterm.js answers the event. `navigator.clipboard` is missing from a page served without TLS off localhost.
    terminal.focus();
    document.execCommand("copy");
    if (!hadSelection) terminal.clearSelection();
    focused?.focus();
  }

  dispose(): void {
    this.#observer.disconnect();
    this.#disposed.abort();
    this.terminal.dispose();
    for (const resolve of this.#writes) resolve();
  }

  #cell(): { width: number; height: number } | undefined {
    const screen = this.#frame.querySelector<HTMLElement>(".xterm-screen");
    const { cols, rows } = this.terminal;
    return screen?.offsetWidth ? { width: screen.offsetWidth / cols, height: screen.offsetHeight / rows } : undefined;
  }

  #isForProgram(event: KeyboardEvent): boolean {
    const { ctrlKey, shiftKey, key, code, type } = event;
    const leaves = ctrlKey && (key === "]" || code === "BracketRight");
    const copies = ctrlKey && shiftKey && key.toLowerCase() === "c";
    // With no program to type to, Tab and Ctrl+C do what they do on any page.
    if (!leaves && !copies) return !this.terminal.options.disableStdin;
    event.preventDefault();
    if (type === "keydown" && leaves) this.#frame.focus();
    if (type === "keydown" && copies) this.copy();
    return false;
  }

  #scrollByTouch(): void {
    const options = { signal: this.#disposed.signal, passive: true };
    let from = 0;
    this.#frame.addEventListener("touchstart", ({ touches }) => (from = touches[0]?.clientY ?? 0), options);
    const drag = ({ touches }: TouchEvent) => {
      const height = this.#cell()?.height ?? 1;
      const lines = Math.trunc((from - (touches[0]?.clientY ?? from)) / height);
      from -= lines * height;
      this.terminal.scrollLines(lines);
    };
    this.#frame.addEventListener("touchmove", drag, options);
  }
}
