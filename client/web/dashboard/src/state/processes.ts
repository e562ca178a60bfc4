import type { AgentHost, Process } from "@agenthost/client";
import type { CallOptions } from "@connectrpc/connect";

/** Each workspace's background processes, oldest first. */
export type ProcessLists = ReadonlyMap<string, readonly Process[]>;

export async function readProcessLists(host: AgentHost, options: CallOptions): Promise<ProcessLists> {
  const lists = new Map<string, Process[]>();
  let pageToken = "";
  do {
    const page = await host.processes.listProcesses({ pageSize: 1000, pageToken }, options);
    for (const process of page.processes) {
      const list = lists.get(process.workspaceId) ?? [];
      list.push(process);
      if (process.workspaceId) lists.set(process.workspaceId, list);
    }
    pageToken = page.nextPageToken;
  } while (pageToken);
  return lists;
}

/** As much as a page lays out without a stutter. */
const TAIL_BYTES = 64 << 10;

// eslint-disable-next-line no-control-regex -- Colours, titles and other controls are what it removes.
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/g;

export interface Tail {
  text: string;
  /** Earlier output is left out. */
  cut: boolean;
}

/** The end of a process's output. Each `read` fetches only what is new. */
export class OutputTail {
  readonly #host: AgentHost;
  readonly #processId: string;
  #printed: bigint;
  #offset = 0n;
  #finished = false;
  #decoder = new TextDecoder();
  #raw = "";
  #tail: Tail = { text: "", cut: false };

  constructor(host: AgentHost, { processId, outputBytes }: Process) {
    this.#host = host;
    this.#processId = processId;
    this.#printed = outputBytes;
  }

  readonly read = async (options: CallOptions): Promise<Tail> => {
    if (this.#finished) return this.#tail;
    const skipping = this.#printed - this.#offset > TAIL_BYTES;
    const offset = skipping ? this.#printed - BigInt(TAIL_BYTES) : this.#offset;
    const { data, nextOffset, lostBytes, process } = await this.#host.processes.readProcessOutput(
      { processId: this.#processId, offset },
      options,
    );
    this.#offset = nextOffset;
    this.#printed = process?.outputBytes ?? nextOffset;
    this.#finished = !process?.running && nextOffset >= this.#printed;
    if (data.length === 0) return this.#tail;

    const gap = skipping || lostBytes > 0n;
    if (gap) this.#decoder = new TextDecoder();
    const raw = (gap ? "" : this.#raw) + this.#decoder.decode(data, { stream: true });
    this.#raw = raw.slice(-TAIL_BYTES);
    this.#tail = { text: plain(this.#raw), cut: this.#tail.cut || gap || raw.length > TAIL_BYTES };
    return this.#tail;
  };
}

/** Without controls, and with only the last state of a line that was written over, such as a progress bar. */
function plain(output: string): string {
  const lines = output.replace(CONTROLS, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
