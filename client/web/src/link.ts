import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";

import { Listeners, type Unsubscribe } from "./listeners.js";

export interface Timing {
  /** A stream that is silent for this long is dead. The host sends a heartbeat every 15 s. */
  silenceMs: number;
  /** The first wait before reconnecting. It doubles with each failure. */
  minRetryMs: number;
  maxRetryMs: number;
}

export interface StreamHandlers<Message> {
  /** Makes the call, from the position reached. */
  open(options: CallOptions): AsyncIterable<Message>;
  /** The host accepted the call. */
  onOpen?(headers: Headers): void;
  /** The next message is not read until a returned promise settles. */
  onMessage(message: Message): void | Promise<void>;
  /** `error` is absent for a pause. After a `final` error only `Link.resume` tries again. */
  onLoss(error: ConnectError | undefined, final: boolean): void;
}

/** Asking again cannot cure these. */
const FINAL_CODES = new Set([
  Code.Unauthenticated,
  Code.PermissionDenied,
  Code.InvalidArgument,
  Code.NotFound,
  Code.FailedPrecondition,
  Code.Unimplemented,
]);

/** Keeps a client's streams open, and pauses and resumes them together. */
export class Link {
  readonly #timing: Timing;
  readonly #switched = new Listeners();
  #paused = false;

  constructor(timing: Partial<Timing> = {}) {
    this.#timing = { silenceMs: 35_000, minRetryMs: 100, maxRetryMs: 3000, ...timing };
  }

  pause(): void {
    this.#paused = true;
    this.#switched.emit();
  }

  resume(): void {
    this.#paused = false;
    this.#switched.emit();
  }

  /** Reopens the stream whenever it fails, ends or falls silent. No handler runs after the returned stop. */
  keepOpen<Message>(handlers: StreamHandlers<Message>): Unsubscribe {
    const { minRetryMs, maxRetryMs } = this.#timing;
    let hangUp: Unsubscribe | undefined;
    let retry: ReturnType<typeof setTimeout> | undefined;
    let delay = minRetryMs;

    const connect = () => {
      clearTimeout(retry);
      const began = performance.now();
      hangUp ??= attempt(handlers, this.#timing.silenceMs, (error) => {
        hangUp = undefined;
        const final = FINAL_CODES.has(error.code);
        if (performance.now() - began > maxRetryMs) delay = minRetryMs;
        // The jitter keeps many windows from returning to a restarted host at once.
        if (!final) retry = setTimeout(connect, delay * (0.5 + Math.random() / 2));
        delay = Math.min(delay * 2, maxRetryMs);
        handlers.onLoss(error, final);
      });
    };
    const disconnect = () => {
      clearTimeout(retry);
      hangUp?.();
      hangUp = undefined;
    };

    const stopListening = this.#switched.add(() => {
      if (!this.#paused) return connect();
      disconnect();
      handlers.onLoss(undefined, false);
    });
    if (!this.#paused) connect();
    return () => {
      stopListening();
      disconnect();
    };
  }
}

/** Runs one call. `onEnd` is called once, unless the caller hangs up first. */
function attempt<Message>(
  handlers: StreamHandlers<Message>,
  silenceMs: number,
  onEnd: (error: ConnectError) => void,
): Unsubscribe {
  const call = new AbortController();
  let watchdog: ReturnType<typeof setTimeout> | undefined;

  const hangUp = () => {
    clearTimeout(watchdog);
    call.abort();
  };
  const end = (error: ConnectError) => {
    if (call.signal.aborted) return;
    hangUp();
    onEnd(error);
  };
  const expectMessage = () => {
    const silent = () => end(new ConnectError(`The host was silent for ${silenceMs / 1000} s.`, Code.Unavailable));
    if (!call.signal.aborted) watchdog = setTimeout(silent, silenceMs);
  };
  const read = async () => {
    const onHeader = (headers: Headers) => {
      if (!call.signal.aborted) handlers.onOpen?.(headers);
    };
    expectMessage();
    // A timeout of 0 overrides any default of the transport.
    for await (const message of handlers.open({ signal: call.signal, onHeader, timeoutMs: 0 })) {
      if (call.signal.aborted) return;
      clearTimeout(watchdog);
      await handlers.onMessage(message);
      expectMessage();
    }
  };

  read().then(
    () => end(new ConnectError("The host ended the stream.", Code.Unavailable)),
    (error: unknown) => end(ConnectError.from(error, Code.Unavailable)),
  );
  return hangUp;
}
