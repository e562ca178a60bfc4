// A browser opens only six connections to a host, for all of its tabs together. So no tab holds a stream of its own.
// One shared worker holds three, for the bindings, the terminals and the turns, and hands each tab what it asked for.

import type { Code, StreamOutputsRequest, WatchTurnRequest } from "@agenthost/client";

/** Change it with the messages below, since a worker outlives the reload of one tab. */
export const WORKER_NAME = "agenthost streams 1";

export type Call =
  | { method: "WatchAllWorkspaces" }
  | { method: "StreamOutputs"; request: StreamOutputsRequest }
  | { method: "WatchTurn"; request: WatchTurnRequest };

/** Sent to the worker with the port on which the tab wants its batches. */
export type Opening = Call & { token: string };

/** The first batch, even an empty one, says that the stream is open. The tab answers each, and then gets the next. */
export interface Batch {
  messages: object[];
  error?: { code: Code; message: string };
}

export type Receipt = "more" | "close";
