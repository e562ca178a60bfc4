// A tab's end of the shared streams. See protocol.ts.

import { Code, ConnectError } from "@agenthost/client";
import type { Interceptor, StreamResponse } from "@connectrpc/connect";

import { renewToken, storedToken } from "../state/credentials.js";
import { type Batch, type Receipt, WORKER_NAME } from "./protocol.js";
import workerUrl from "./worker.js?sharedworker&url";

const SHARED = ["WatchAllWorkspaces", "StreamOutputs", "WatchTurn"];
const HEARTBEAT = { cursor: "", index: 0, change: { case: "heartbeat" }, event: { case: "heartbeat" } };

interface TrustedTypes {
  createPolicy(name: string, rules: { createScriptURL: () => string }): { createScriptURL(url: string): string };
}

function startWorker(): SharedWorker | undefined {
  if (typeof SharedWorker === "undefined") return undefined;
  // The only policy that the page may make. It gives this one URL, whatever it is asked for.
  const { trustedTypes } = window as { trustedTypes?: TrustedTypes };
  const policy = trustedTypes?.createPolicy("shared-streams", { createScriptURL: () => workerUrl });
  const started = new SharedWorker(policy?.createScriptURL("") ?? workerUrl, { name: WORKER_NAME });
  // Its script did not load, as when the host stopped just then. Each stream's retry then goes straight to the host.
  started.onerror = () => (worker = undefined);
  return started;
}

let worker = startWorker();

/** Without a shared worker, each tab holds streams of its own. */
export const isSharing = (): boolean => worker !== undefined;

/** Sends the calls that stream to the worker in place of the host. */
export const shareStreams: Interceptor = (next) => async (call) => {
  if (!worker || !call.stream || !SHARED.includes(call.method.name)) return next(call);
  const { service, method, signal } = call;
  const request: unknown = (await call.message[Symbol.asyncIterator]().next()).value;
  const token = storedToken();
  const { port1: port, port2 } = new MessageChannel();
  worker.port.postMessage({ method: method.name, request, token }, [port2]);

  const batches = receive(port, signal, token);
  const first = await batches.next();
  async function* messages() {
    for (let batch = first; !batch.done; batch = await batches.next()) {
      yield* batch.value.length > 0 ? batch.value : [HEARTBEAT];
    }
  }
  const message = messages() as StreamResponse["message"];
  return { stream: true, service, method, header: new Headers(), trailer: new Headers(), message };
};

async function* receive(port: MessagePort, signal: AbortSignal, token: string): AsyncGenerator<object[], void> {
  const answer = (receipt: Receipt) => port.postMessage(receipt);
  let arrival = Promise.withResolvers<Batch>();
  const close = () => {
    answer("close");
    arrival.resolve({ messages: [], error: { code: Code.Unavailable, message: "The stream was closed." } });
  };
  port.onmessage = ({ data }: MessageEvent<Batch>) => arrival.resolve(data);
  signal.addEventListener("abort", close);
  addEventListener("pagehide", close, { signal });
  if (signal.aborted) close();

  while (!signal.aborted) {
    const { messages, error } = await arrival.promise;
    arrival = Promise.withResolvers();
    if (!error || messages.length > 0) yield messages;
    if (error) {
      // A new run of the host takes a new token, with which the stream's retry gets through.
      const isRenewed = error.code === Code.Unauthenticated && (await renewToken(token, signal));
      throw new ConnectError(error.message, isRenewed ? Code.Unavailable : error.code);
    }
    answer("more");
  }
}
