import type { Client, ConnectError } from "@connectrpc/connect";

import { errorWithReason } from "./errors.js";
import type {
  StreamOutputResponse,
  StreamOutputsResponse,
  TerminalExit,
  TerminalService,
} from "./gen/agenthost/v1/terminal_service_pb.js";
import type { Link } from "./link.js";
import { notify, reportUncaught, type Unsubscribe } from "./listeners.js";

export interface OutputListener {
  /**
   * Write `data` to a terminal of `cols` by `rows`, after resetting it if `redraw` is set. Return a promise to hold
   * the stream back until the bytes are drawn: the host then skips ahead with a redraw, and nothing piles up.
   */
  onOutput: (output: StreamOutputResponse) => void | Promise<void>;
  /** The terminal ended. Nothing follows. */
  onExit?: (exit: TerminalExit) => void;
  /** The terminal cannot be shown: it is unknown or external, or the host refused the call. Nothing follows. */
  onError?: (error: ConnectError) => void;
  /** Whether output is arriving. While it is not, the screen may be stale. */
  onLive?: (live: boolean) => void;
}

interface Viewer {
  readonly terminalId: string;
  readonly listener: OutputListener;
  offset: bigint;
  live: boolean;
}

/** The most terminals that the host takes in one call. */
const MAX_VIEWERS = 256;

/** Carries the output of every watched terminal over one stream. */
export class SharedOutput {
  readonly #terminals: Client<typeof TerminalService>;
  readonly #link: Link;
  readonly #viewers = new Set<Viewer>();
  #stop: Unsubscribe | undefined;
  #reopening = false;

  constructor(terminals: Client<typeof TerminalService>, link: Link) {
    this.#terminals = terminals;
    this.#link = link;
  }

  watch(terminalId: string, listener: OutputListener): Unsubscribe {
    if (this.#viewers.size >= MAX_VIEWERS) {
      throw new RangeError(`One client watches at most ${MAX_VIEWERS} terminals. Stop watching those out of sight.`);
    }
    const viewer: Viewer = { terminalId, listener, offset: 0n, live: false };
    this.#viewers.add(viewer);
    this.#reopenSoon();
    return () => {
      if (this.#viewers.delete(viewer)) this.#reopenSoon();
    };
  }

  /** A browser cannot add to a call in progress. The others lose nothing, since they go on from their offsets. */
  #reopenSoon(): void {
    if (this.#reopening) return;
    this.#reopening = true;
    queueMicrotask(() => {
      this.#reopening = false;
      this.#stop?.();
      this.#stop = this.#viewers.size > 0 ? this.#open() : undefined;
    });
  }

  #open(): Unsubscribe {
    let inCall: Viewer[] = [];
    return this.#link.keepOpen<StreamOutputsResponse>({
      open: (options) => {
        inCall = [...this.#viewers];
        const terminals = inCall.map(({ terminalId, offset }) => ({ terminalId, offset }));
        return this.#terminals.streamOutputs({ terminals }, options);
      },
      onOpen: () => inCall.forEach((viewer) => this.#setLive(viewer, true)),
      onMessage: ({ index, event }) => {
        const viewer = inCall[index];
        return viewer && this.#viewers.has(viewer) ? this.#deliver(viewer, event) : undefined;
      },
      onLoss: (error, final) => {
        for (const viewer of [...this.#viewers]) {
          if (error && final) this.#fail(viewer, error);
          else this.#setLive(viewer, false);
        }
      },
    });
  }

  async #deliver(viewer: Viewer, event: StreamOutputsResponse["event"]): Promise<void> {
    if (event.case === "refused") {
      this.#fail(viewer, errorWithReason(event.value.message, event.value.code, event.value.reason));
    } else if (event.case === "output") {
      const { data, offset, redraw, exit } = event.value;
      viewer.offset = offset;
      const drawn = data.length > 0 || redraw ? notify(viewer.listener.onOutput, event.value) : undefined;
      if (exit && this.#finish(viewer)) notify(viewer.listener.onExit, exit);
      await Promise.resolve(drawn).catch(reportUncaught);
    }
  }

  #setLive(viewer: Viewer, live: boolean): void {
    if (viewer.live === live || !this.#viewers.has(viewer)) return;
    viewer.live = live;
    notify(viewer.listener.onLive, live);
  }

  #fail(viewer: Viewer, error: ConnectError): void {
    if (this.#finish(viewer)) notify(viewer.listener.onError, error);
  }

  /** False if its owner had already stopped watching. */
  #finish(viewer: Viewer): boolean {
    const watched = this.#viewers.delete(viewer);
    if (this.#viewers.size === 0) {
      this.#stop?.();
      this.#stop = undefined;
    }
    return watched;
  }
}
