/** Runs a task now and then, one run at a time, while the page is visible. For what the host has no stream of. */
export class Poller {
  readonly #task: (signal: AbortSignal) => Promise<void>;
  readonly #intervalMs: number;
  readonly #stopped = new AbortController();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #running = false;
  #again = false;

  /** `task` handles its own errors. */
  constructor(intervalMs: number, task: (signal: AbortSignal) => Promise<void>) {
    this.#task = task;
    this.#intervalMs = intervalMs;
    document.addEventListener("visibilitychange", () => this.now(), { signal: this.#stopped.signal });
    this.now();
  }

  now(): void {
    this.#again = this.#running;
    if (this.#running || this.#stopped.signal.aborted || document.hidden) return;
    clearTimeout(this.#timer);
    this.#running = true;
    void this.#task(this.#stopped.signal).finally(() => {
      this.#running = false;
      this.#timer = setTimeout(() => this.now(), this.#again ? 100 : this.#intervalMs);
    });
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#stopped.abort();
  }
}
