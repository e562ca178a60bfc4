import type { Unsubscribe } from "./listeners.js";

/** How long a stream keeps its slot while another waits for one. */
const SLICE_MS = 500;

/** Opens a stream. Its slice begins when it calls `answered`, so that a slow host still gets to send something. */
type Open = (answered: () => void) => Unsubscribe;

interface Holder {
  close: Unsubscribe;
  slice?: ReturnType<typeof setTimeout>;
  /** Its slice is over. */
  due: boolean;
}

/**
 * A browser has six connections to a host, and with streams on all of them no call gets through. So only a few streams
 * are open at once. The rest take turns with them, which loses nothing since each goes on from its cursor.
 */
export class Slots {
  readonly #limit: number;
  readonly #holders = new Map<Open, Holder>();
  readonly #waiting = new Set<Open>();

  constructor(limit: number) {
    if (!(limit >= 1)) throw new RangeError(`turnStreams must be at least 1, not ${limit}.`);
    this.#limit = Math.floor(limit);
  }

  /** Calls `open` each time that it gets a slot, until the returned function is called. */
  share(open: Open): Unsubscribe {
    this.#waiting.add(open);
    this.#deal();
    return () => {
      this.#waiting.delete(open);
      this.#close(open);
      // Streams that are stopped together should not be opened on the way.
      queueMicrotask(() => this.#deal());
    };
  }

  #deal(): void {
    for (const open of [...this.#waiting]) {
      if (this.#holders.size >= this.#limit) {
        const [due] = [...this.#holders].find(([, holder]) => holder.due) ?? [];
        if (!due) return;
        this.#close(due);
        this.#waiting.add(due);
      }
      this.#waiting.delete(open);
      this.#open(open);
    }
  }

  #open(open: Open): void {
    const expire = () => {
      holder.due = true;
      this.#deal();
    };
    const holder: Holder = { due: false, close: open(() => void (holder.slice ??= setTimeout(expire, SLICE_MS))) };
    this.#holders.set(open, holder);
  }

  #close(open: Open): void {
    const holder = this.#holders.get(open);
    this.#holders.delete(open);
    clearTimeout(holder?.slice);
    holder?.close();
  }
}
