import type { CallOptions, ConnectError } from "@connectrpc/connect";

import type { Link } from "./link.js";

/** A call that hangs must not hold one of the browser's six connections for ever. */
export const CALL_TIMEOUT_MS = 15_000;

export interface PollHandlers<Value> {
  /** `routine` is set when only the interval called for this reading. */
  read(options: CallOptions, routine: boolean): Promise<Value>;
  /** Returns the time until the next reading. With none, only `now` brings one. */
  onRead(value: Value): number | undefined;
  /** `error` is absent for a pause. After a `final` error only `Link.resume` tries again. */
  onLoss(error: ConnectError | undefined, final: boolean): void;
}

export interface Poll {
  /** Reads at once, or right after the reading that is under way, since that one may be too early. */
  now(): void;
  stop(): void;
}

/** Reads what the host has no stream of, one reading at a time. It retries and pauses as the link's streams do. */
export function poll<Value>(link: Link, handlers: PollHandlers<Value>): Poll {
  const page = typeof document === "undefined" ? undefined : document;
  let asked = false;
  let wake: (() => void) | undefined;
  const now = () => {
    asked = true;
    wake?.();
  };
  const rest = (ms: number | undefined) =>
    new Promise<void>((resolve) => {
      const timer = ms === undefined ? undefined : setTimeout(() => page?.hidden || wake?.(), ms);
      wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  const onVisibility = () => page?.hidden || now();
  page?.addEventListener("visibilitychange", onVisibility);

  const stop = link.keepOpen<Value>({
    async *open({ signal }) {
      signal?.addEventListener("abort", () => wake?.());
      for (let routine = false; !signal?.aborted; routine = !asked) {
        asked = false;
        yield await handlers.read({ signal, timeoutMs: CALL_TIMEOUT_MS }, routine);
      }
    },
    onMessage: (value) => {
      const ms = handlers.onRead(value);
      return asked ? undefined : rest(ms);
    },
    onLoss: (error, final) => handlers.onLoss(error, final),
  });
  return {
    now,
    stop: () => {
      page?.removeEventListener("visibilitychange", onVisibility);
      stop();
    },
  };
}
