import type { CallOptions } from "@connectrpc/connect";
import { useMirrorStatus } from "@agenthost/client/react";
import { useEffect, useState } from "react";

import { describeError } from "../format.js";
import { CALL_TIMEOUT_MS, Poller } from "./polling.js";

export function useLive(): boolean {
  return useMirrorStatus().phase === "live";
}

export interface Action {
  busy: boolean;
  error?: string;
  /** Does nothing while an earlier run is under way. */
  run: (work: () => Promise<unknown>) => void;
}

/** Something that a button asks of the host. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  const run = (work: () => Promise<unknown>) => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: unknown) => setState({ busy: false, error: describeError(error) }),
    );
  };
  return { ...state, run };
}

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
