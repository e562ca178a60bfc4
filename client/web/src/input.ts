import type { Client } from "@connectrpc/connect";

import type { TerminalService } from "./gen/agenthost/v1/terminal_service_pb.js";

/** Well under the host's limit on one request. */
const MAX_WRITE_BYTES = 256 << 10;
const WRITE_TIMEOUT_MS = 10_000;

interface Pending {
  data: Uint8Array;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/**
 * Calls can overtake each other, so each terminal has one write in flight, and what is typed meanwhile goes in the
 * next. A failed write is never repeated, since it may have arrived, and it takes the input behind it along: the
 * rest of a command without its beginning is another command.
 */
export class OrderedInput {
  readonly #terminals: Client<typeof TerminalService>;
  readonly #queues = new Map<string, Pending[]>();

  constructor(terminals: Client<typeof TerminalService>) {
    this.#terminals = terminals;
  }

  write(terminalId: string, input: string | Uint8Array): Promise<void> {
    const data = typeof input === "string" ? new TextEncoder().encode(input) : Uint8Array.from(input);
    return new Promise((resolve, reject) => {
      const queue = this.#queues.get(terminalId);
      if (queue) queue.push({ data, resolve, reject });
      else void this.#drain(terminalId, [{ data, resolve, reject }]);
    });
  }

  async #drain(terminalId: string, queue: Pending[]): Promise<void> {
    this.#queues.set(terminalId, queue);
    try {
      while (queue.length > 0) {
        const count = queue.length;
        const bytes = concatenate(queue.map(({ data }) => data));
        for (let start = 0; start < bytes.length; start += MAX_WRITE_BYTES) {
          const data = bytes.subarray(start, start + MAX_WRITE_BYTES);
          await this.#terminals.writeTerminal({ terminalId, data }, { timeoutMs: WRITE_TIMEOUT_MS });
        }
        for (const { resolve } of queue.splice(0, count)) resolve();
      }
    } catch (error) {
      for (const { reject } of queue) reject(error);
    }
    this.#queues.delete(terminalId);
  }
}

function concatenate(parts: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let end = 0;
  for (const part of parts) {
    whole.set(part, end);
    end += part.length;
  }
  return whole;
}
