import type { CallOptions } from "@connectrpc/connect";

import { CALL_TIMEOUT_MS } from "../kit.js";

const LEAST_PAUSE_MS = 500;
const RETRY_MS = 5000;
/** A slow reading is followed by so many times as long a pause, so that a busy host leaves the page time to draw. */
const PAUSE_FACTOR = 4;

/** Reads from the host when asked to, one reading at a time. Unlike a `Poller`, it also works in a hidden tab. */
export class Errand {
  readonly #read: (options: CallOptions) => Promise<boolean>;
  readonly #stopped = new AbortController();
  #wanted = false;
  #running = false;

  /** `read` returns whether it has more to do. One that fails is repeated. */
  constructor(read: (options: CallOptions) => Promise<boolean>) {
    this.#read = read;
  }

  soon(): void {
    this.#wanted = true;
    if (!this.#running) void this.#run();
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    this.#running = true;
    // The rest of a burst of changes comes first.
    await Promise.resolve();
    while (this.#wanted && !signal.aborted) {
      this.#wanted = false;
      const began = performance.now();
      const hasMore = await this.#read({ signal, timeoutMs: CALL_TIMEOUT_MS }).catch(() => undefined);
      this.#wanted ||= hasMore ?? true;
      const pause = Math.min(Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - began)), RETRY_MS);
      await new Promise((wake) => setTimeout(wake, hasMore === undefined ? RETRY_MS : pause));
    }
    this.#running = false;
  }
}
