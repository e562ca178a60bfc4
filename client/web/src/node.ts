import { connect as connectSocket } from "node:net";

import { createGrpcTransport } from "@connectrpc/connect-node";

import { AgentHost, type HostOptions } from "./host.js";
import { reportOutages } from "./outage.js";
import { defaultSocket } from "./socket.js";
import { bearer } from "./token.js";

export * from "./index.js";

export type NodeOptions = HostOptions &
  (
    | {
        /** The host's Unix socket. Unset: the one that the `agenthost` command would use. */
        socket?: string;
      }
    | {
        /** The host's TCP listener, such as `https://build-box:7070`. */
        url: string;
        /** The text of the host's token file. */
        token: string;
        /** The PEM certificate to trust, if the system does not. */
        ca?: string;
      }
  );

// A connection that died without a word is dropped, or every retry would go to it again.
const KEEPALIVE = { pingIntervalMs: 20_000, pingTimeoutMs: 10_000 };
// HTTP/2 carries them all on one connection.
const TURN_STREAMS = 64;

/** Connects by gRPC, from Node or Electron's main process. Only open streams and calls keep the process alive. */
export function connect(options: NodeOptions = {}): AgentHost {
  const hostOptions = { ...options, turnStreams: options.turnStreams ?? TURN_STREAMS };
  if ("url" in options) {
    const { url, token, ca } = options;
    const transport = createGrpcTransport({
      baseUrl: url,
      nodeOptions: { ca },
      interceptors: [reportOutages, bearer(token)],
      ...KEEPALIVE,
    });
    return new AgentHost(transport, hostOptions);
  }
  const path = options.socket || defaultSocket();
  const nodeOptions = { createConnection: () => connectSocket({ path }) };
  const transport = createGrpcTransport({
    baseUrl: "http://localhost",
    nodeOptions,
    interceptors: [reportOutages],
    ...KEEPALIVE,
  });
  return new AgentHost(transport, hostOptions);
}
