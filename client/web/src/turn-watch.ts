import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Client, ConnectError } from "@connectrpc/connect";

import type { AgentService, Turn, WatchTurnResponse } from "./gen/agenthost/v1/agent_service_pb.js";
import type { Link, StreamHandlers } from "./link.js";
import { notify, reportUncaught, type Unsubscribe } from "./listeners.js";
import type { Slots } from "./slots.js";

/** Pass `cursor` to `watchTurn` to go on after this event. */
export type TurnEvent = { readonly cursor: string; readonly at?: Timestamp } & Exclude<
  WatchTurnResponse["event"],
  { case: "heartbeat" | "ended" | undefined }
>;

export interface TurnListener {
  /** Each event once and in order, or a `gap` in place of lost ones. Return a promise to hold the next one back. */
  onEvent?: (event: TurnEvent) => void | Promise<void>;
  /** The turn as it ended. Some agents tell no text before, so that only its `reply` has any. Nothing follows. */
  onEnded?: (turn: Turn) => void;
  /** The turn is unknown (`TURN_NOT_FOUND`), or the host refused the call. Nothing follows. */
  onError?: (error: ConnectError) => void;
  /** Whether the host is in reach. While it is not, it keeps the events. */
  onLive?: (live: boolean) => void;
}

export function watchTurn(
  agents: Client<typeof AgentService>,
  link: Link,
  slots: Slots,
  { turnId, cursor }: { turnId: string; cursor: string },
  listener: TurnListener,
): Unsubscribe {
  let handled: Promise<void> | undefined;
  let live = false;
  const setLive = (now: boolean) => {
    if (live !== now) notify(listener.onLive, (live = now));
  };
  const handlers = (answered: () => void): StreamHandlers<WatchTurnResponse> => ({
    async *open(options) {
      // The listener may still be busy with the last event of the call before.
      await handled;
      if (!options.signal?.aborted) yield* agents.watchTurn({ turnId, cursor }, options);
    },
    onOpen: () => {
      answered();
      setLive(true);
    },
    onMessage: ({ cursor: next, at, event }) => {
      cursor = next || cursor;
      // A kind from a newer host has no case.
      if (event.case === undefined || event.case === "heartbeat") return;
      if (event.case === "ended") {
        stop();
        return notify(listener.onEnded, event.value);
      }
      handled = Promise.resolve(notify(listener.onEvent, { cursor, at, ...event })).catch(reportUncaught);
      return handled;
    },
    onLoss: (error, final) => {
      answered();
      if (!error || !final) return setLive(false);
      stop();
      notify(listener.onError, error);
    },
  });
  const stop = slots.share((answered) => link.keepOpen(handlers(answered)));
  return stop;
}
