import type { Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";

import { AgentHost, type HostOptions } from "./host.js";
import { reportOutages } from "./outage.js";
import { bearer } from "./token.js";

export interface WebOptions extends HostOptions {
  /** The host's TCP listener, such as `http://127.0.0.1:7070`. */
  url: string;
  /** The text of the host's token file. */
  token: string;
  /** Makes each request in place of the global `fetch`. */
  fetch?: typeof globalThis.fetch;
  /** Go around every call, the first one outermost. */
  interceptors?: Interceptor[];
}

/** Connects by gRPC-Web. The host must allow the page's origin: `agenthost serve --allow-origin`. */
export function connect({ url, token, fetch, interceptors: own = [], ...options }: WebOptions): AgentHost {
  const interceptors = [...own, reportOutages, bearer(token)];
  return new AgentHost(createGrpcWebTransport({ baseUrl: url, interceptors, fetch }), options);
}
