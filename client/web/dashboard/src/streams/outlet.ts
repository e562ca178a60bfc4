import { Code, type ConnectError } from "@agenthost/client";

import type { Batch, Receipt } from "./protocol.js";

const HEARTBEAT_MS = 10_000;
/** A tab that crashed says nothing, and its terminal would stay watched, and its agent awake, for ever. */
const RECEIPT_PATIENCE_MS = 30_000;
/** How long a slow tab may hold back a stream that others share. */
const LONGEST_HOLD_MS = 1000;

/** The worker's end of one tab's stream. */
export class Outlet {
  readonly #port: MessagePort;
  readonly #closed = new AbortController();
  #next: Batch | undefined;
  #receipt: PromiseWithResolvers<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(port: MessagePort) {
    this.#port = port;
    port.onmessage = ({ data }: MessageEvent<Receipt>) => {
      if (data === "close") return this.#close();
      this.#receipt?.resolve();
      this.#receipt = undefined;
      this.#flush();
    };
  }

  /** Has `stop` called when the stream is over. */
  until(stop: () => void): void {
    if (this.#closed.signal.aborted) stop();
    else this.#closed.signal.addEventListener("abort", stop);
  }

  send(...messages: object[]): void {
    (this.#next ??= { messages: [] }).messages.push(...messages);
    this.#flush();
  }

  /** Settles when the tab has taken the batch that is on its way. */
  async taken(): Promise<void> {
    await Promise.race([this.#receipt?.promise, new Promise((late) => setTimeout(late, LONGEST_HOLD_MS))]);
  }

  /** The tab opens the stream again, as it would one of its own. */
  fail(error?: ConnectError): void {
    const { code = Code.Unavailable, rawMessage: message = "The host is out of reach." } = error ?? {};
    (this.#next ??= { messages: [] }).error ??= { code, message };
    this.#flush();
  }

  #flush(): void {
    if (this.#receipt || this.#closed.signal.aborted) return;
    clearTimeout(this.#timer);
    const batch = this.#next;
    this.#next = undefined;
    if (!batch) {
      this.#timer = setTimeout(() => this.send(), HEARTBEAT_MS);
      return;
    }
    this.#port.postMessage(batch);
    if (batch.error) return this.#close();
    this.#receipt = Promise.withResolvers();
    this.#timer = setTimeout(() => this.#close(), RECEIPT_PATIENCE_MS);
  }

  #close(): void {
    clearTimeout(this.#timer);
    this.#receipt?.resolve();
    this.#port.close();
    this.#closed.abort();
  }
}
