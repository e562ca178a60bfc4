import { create, type DescMessage, type DescMethod, type MessageInitShape } from "@bufbuild/protobuf";
import { type Code, ConnectError, type Transport } from "@connectrpc/connect";
import { afterEach, beforeEach, vi } from "vitest";

import {
  AgentHost,
  AgentState,
  type BindingSchema,
  type HostOptions,
  type WatchAllWorkspacesResponseSchema,
} from "../src/index.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Runs everything that is due within `ms` of virtual time. */
export async function settle(ms = 0): Promise<void> {
  await vi.advanceTimersByTimeAsync(ms);
}

/** One call, which the test answers by hand. */
export class Call {
  readonly method: DescMethod;
  readonly request: Record<string, unknown>;
  readonly header = new Headers();
  readonly #signal: AbortSignal | undefined;
  readonly #messages = new TransformStream<object, object>(undefined, undefined, { highWaterMark: Infinity });
  readonly #writer = this.#messages.writable.getWriter();
  readonly #accepted = Promise.withResolvers<void>();

  constructor(method: DescMethod, request: object, signal?: AbortSignal) {
    this.method = method;
    this.request = create(method.input, request as MessageInitShape<DescMessage>);
    this.#signal = signal;
  }

  get cancelled(): boolean {
    return this.#signal?.aborted ?? false;
  }

  async accept(): Promise<void> {
    this.#accepted.resolve();
    await settle();
  }

  async send(...messages: object[]): Promise<void> {
    for (const message of messages) void this.#writer.write(message);
    await this.accept();
  }

  async end(): Promise<void> {
    void this.#writer.close();
    await this.accept();
  }

  async fail(code: Code): Promise<void> {
    const error = new ConnectError("failed", code);
    this.#accepted.reject(error);
    void this.#writer.abort(error);
    await settle();
  }

  async responses(): Promise<AsyncGenerator<object, undefined>> {
    await this.#accepted.promise;
    const { method } = this;
    const reader = this.#messages.readable.getReader();
    return (async function* () {
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        yield create(method.output, next.value as MessageInitShape<DescMessage>);
      }
      return undefined;
    })();
  }
}

export function fakeHost(options?: HostOptions): { host: AgentHost; calls: Call[]; latest: () => Call } {
  const calls: Call[] = [];
  const begin = async (method: DescMethod, request: object, signal?: AbortSignal) => {
    const call = new Call(method, request, signal);
    calls.push(call);
    return { header: call.header, trailer: new Headers(), message: await call.responses() };
  };
  const transport = {
    async unary(method: DescMethod, signal: AbortSignal, _timeout: unknown, _header: unknown, input: object) {
      const response = await begin(method, input, signal);
      return { ...response, message: (await response.message.next()).value };
    },
    async stream(
      method: DescMethod,
      signal: AbortSignal,
      _timeout: unknown,
      _header: unknown,
      input: AsyncIterable<object>,
    ) {
      const request = (await input[Symbol.asyncIterator]().next()).value as object;
      return begin(method, request, signal);
    },
  };
  const latest = () => {
    const call = calls.at(-1);
    if (!call) throw new Error("No call was made.");
    return call;
  };
  return { host: new AgentHost(transport as unknown as Transport, options), calls, latest };
}

type BindingInit = Exclude<MessageInitShape<typeof BindingSchema>, { $typeName: string }>;
type Watched = MessageInitShape<typeof WatchAllWorkspacesResponseSchema>;

export function agent(workspaceId: string, terminalId: string, more: BindingInit = {}): BindingInit {
  return { workspaceId, terminalId, agentId: "echo", state: AgentState.IDLE, ...more };
}

/** `reset`, a snapshot of each workspace, and `synced`. */
export function picture(cursor: string, ...bindings: BindingInit[]): Watched[] {
  const snapshots = [...Map.groupBy(bindings, ({ workspaceId }) => workspaceId)].map(
    ([workspaceId, bindings]): Watched => ({ change: { case: "snapshot", value: { workspaceId, bindings } } }),
  );
  return [{ change: { case: "reset", value: {} } }, ...snapshots, { cursor, change: { case: "synced", value: {} } }];
}

export function upserted(cursor: string, binding: BindingInit): Watched {
  return { cursor, change: { case: "upserted", value: binding } };
}

export function removed(cursor: string, binding: BindingInit, reason = 0): Watched {
  return { cursor, change: { case: "removed", value: { binding, reason } } };
}
