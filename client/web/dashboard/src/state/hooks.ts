import type { CallOptions } from "@connectrpc/connect";
import { useEffect, useState } from "react";

import { CALL_TIMEOUT_MS, describeError } from "../kit.js";
import { Poller } from "./polling.js";

/** What `read` last returned. It starts over when `read` or `revision` changes, so memoize `read`. */
export function usePolled<Value>(
  read: (options: CallOptions) => Promise<Value>,
  intervalMs: number,
  revision?: unknown,
): { value?: Value; error?: string } {
  const [state, setState] = useState<{ value?: Value; error?: string }>({});
  useEffect(() => {
    const poller = new Poller(intervalMs, async (signal) => {
      try {
        setState({ value: await read({ signal, timeoutMs: CALL_TIMEOUT_MS }) });
      } catch (error) {
        if (!signal.aborted) setState(({ value }) => ({ value, error: describeError(error) }));
      }
    });
    return () => poller.stop();
  }, [read, intervalMs, revision]);
  return state;
}
