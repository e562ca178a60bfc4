import { type Client, Code, type ConnectError } from "@connectrpc/connect";

import type { UiSessionService, WatchUiSessionResponse } from "./gen/agenthost/v1/ui_session_service_pb.js";
import type { Link } from "./link.js";
import { notify, reportUncaught, type Unsubscribe } from "./listeners.js";

const CURSOR_HEADER = "agenthost-cursor";
/** The host answers a cursor that it did not make with a gap. */
const LOST_CURSOR = "lost";

/** `processId` is empty on a gap that may concern any process. */
export type UiSessionEvent = { readonly processId: string } & Exclude<
  WatchUiSessionResponse["event"],
  { case: "heartbeat" | undefined }
>;

export interface UiSessionListener {
  /** Each event once and in order, or a `gap` in place of lost ones. Return a promise to hold the next one back. */
  onEvent: (event: UiSessionEvent) => void | Promise<void>;
  /** The UI session is closed, or unknown. Nothing follows. */
  onClosed?: () => void;
  /** The host refused the call, as for a wrong token. Nothing follows. */
  onError?: (error: ConnectError) => void;
  /** Whether events are arriving. While they are not, the host keeps them. */
  onLive?: (live: boolean) => void;
}

export function watchUiSession(
  client: Client<typeof UiSessionService>,
  link: Link,
  uiSessionId: string,
  listener: UiSessionListener,
): Unsubscribe {
  let cursor = "";
  let unanswered = false;
  let live = false;
  const setLive = (now: boolean) => {
    if (live !== now) notify(listener.onLive, (live = now));
  };
  const stop = link.keepOpen<WatchUiSessionResponse>({
    open: (options) => {
      // The host may have given events to a call whose answer never came.
      if (unanswered) cursor ||= LOST_CURSOR;
      unanswered = true;
      return client.watchUiSession({ uiSessionId, cursor }, options);
    },
    onOpen: (headers) => {
      cursor ||= headers.get(CURSOR_HEADER) ?? LOST_CURSOR;
      setLive(true);
    },
    onMessage: async (message) => {
      const { processId, event } = message;
      cursor = message.cursor;
      // A kind from a newer host has no case.
      if (event.case === undefined || event.case === "heartbeat") return;
      await Promise.resolve(notify(listener.onEvent, { processId, ...event })).catch(reportUncaught);
    },
    // A stream that merely ends proves nothing, since a proxy can end it. The next call tells.
    onLoss: (error, final) => {
      if (!error || !final) return setLive(false);
      stop();
      if (error.code === Code.NotFound) notify(listener.onClosed);
      else notify(listener.onError, error);
    },
  });
  return stop;
}
