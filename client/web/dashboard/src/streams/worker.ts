// The shared worker. See protocol.ts.

import {
  type AgentHost,
  Code,
  connect,
  errorReason,
  type StreamOutputsRequest,
  type WatchTurnRequest,
} from "@agenthost/client";

import { Outlet } from "./outlet.js";
import type { Opening } from "./protocol.js";

/** By method and token. Each goes with its last user, so that a tab's retry starts afresh. */
const upstreams = new Map<string, { host: AgentHost; users: number }>();

addEventListener("connect", (event) => {
  const [tab] = (event as MessageEvent).ports;
  if (tab) tab.onmessage = ({ data, ports: [port] }: MessageEvent<Opening>) => port && serve(data, new Outlet(port));
});

function serve(opening: Opening, outlet: Outlet): void {
  const { method, token } = opening;
  const key = `${method} ${token}`;
  const upstream = upstreams.get(key) ?? { host: connect({ url: location.origin, token, turnStreams: 1 }), users: 0 };
  upstreams.set(key, upstream);
  upstream.users += 1;
  outlet.until(() => --upstream.users === 0 && upstreams.delete(key));

  if (opening.method === "StreamOutputs") serveOutputs(upstream.host, opening.request, outlet);
  else if (opening.method === "WatchTurn") serveTurn(upstream.host, opening.request, outlet);
  else serveBindings(upstream.host, outlet);
}

function serveBindings({ mirror }: AgentHost, outlet: Outlet): void {
  const change = (kind: string, value: object = {}) => ({ cursor: "", change: { case: kind, value } });
  let hasPicture = false;
  const onStatus = () => {
    const { phase, error } = mirror.status;
    if (error) return outlet.fail(error);
    if (phase !== "live" || hasPicture) return;
    hasPicture = true;
    const snapshots = mirror.workspaceIds().map((id) => change("snapshot", { workspaceId: id, bindings: mirror.bindings(id) }));
    outlet.send(change("reset"), ...snapshots, change("synced"));
  };
  outlet.until(mirror.onStatus(onStatus));
  outlet.until(
    mirror.onChange(({ before, after, reason }) => {
      if (hasPicture) outlet.send(after ? change("upserted", after) : change("removed", { binding: before, reason }));
    }),
  );
  onStatus();
}

/** Each call starts with a redraw, which the API allows whatever the offset. */
function serveOutputs(host: AgentHost, { terminals }: StreamOutputsRequest, outlet: Outlet): void {
  terminals.forEach(({ terminalId }, index) => {
    const send = (kind: string, value: object) => outlet.send({ index, event: { case: kind, value } });
    const stop = host.watchOutput(terminalId, {
      onOutput: (output) => {
        send("output", { ...output, exit: undefined });
        return outlet.taken();
      },
      onExit: (exit) => send("output", { data: new Uint8Array(), offset: 0n, exit }),
      onError: (error) => {
        if (error.code === Code.Unauthenticated) outlet.fail(error);
        else send("refused", { code: error.code, reason: errorReason(error) ?? "", message: error.rawMessage });
      },
      onLive: (live) => (live ? outlet.send() : outlet.fail()),
    });
    outlet.until(stop);
  });
}

function serveTurn(host: AgentHost, { turnId, cursor }: WatchTurnRequest, outlet: Outlet): void {
  outlet.send();
  const stop = host.watchTurn(
    turnId,
    {
      onEvent: ({ cursor, at, ...event }) => outlet.send({ cursor, at, event }),
      onEnded: (value) => outlet.send({ cursor: "", event: { case: "ended", value } }),
      onError: (error) => outlet.fail(error),
    },
    cursor,
  );
  outlet.until(stop);
}
