import type { AgentHost } from "../../index.js";
import { Listeners } from "../../listeners.js";
import { CALL_TIMEOUT_MS } from "../../polling.js";
import { describeError, randomId } from "../words.js";

export interface Unsent {
  readonly text: string;
  /** Sending it again after a lost answer is the same request, so it is delivered once. */
  readonly requestId: string;
  readonly error?: string;
}

const outboxes = new WeakMap<AgentHost, Map<string, Outbox>>();

/** What a person wrote for one terminal and the host does not have yet. It survives a look at another agent. */
export class Outbox {
  draft = "";
  /** In the order of sending. One that failed holds back those behind it, which may depend on it. */
  unsent: readonly Unsent[] = [];
  readonly #listeners = new Listeners();
  readonly #deliver: (prompt: Unsent) => Promise<unknown>;
  #sending = false;

  static of(host: AgentHost, terminalId: string): Outbox {
    const byTerminal = outboxes.get(host) ?? new Map<string, Outbox>();
    const deliver = ({ text, requestId }: Unsent) =>
      host.agents.prompt({ terminalId, text, requestId }, { timeoutMs: CALL_TIMEOUT_MS });
    const outbox = byTerminal.get(terminalId) ?? new Outbox(deliver);
    outboxes.set(host, byTerminal.set(terminalId, outbox));
    return outbox;
  }

  constructor(deliver: (prompt: Unsent) => Promise<unknown>) {
    this.#deliver = deliver;
  }

  readonly subscribe = (listener: () => void): (() => void) => this.#listeners.add(listener);

  edit(draft: string): void {
    this.draft = draft;
    this.#listeners.emit();
  }

  /** Empties the draft at once, so that what is typed next starts a new prompt. */
  send(): Promise<void> {
    const text = this.draft;
    this.draft = "";
    return this.#set([...this.unsent, { text, requestId: randomId() }]);
  }

  retry(): Promise<void> {
    return this.#set(this.unsent.map((prompt) => ({ ...prompt, error: undefined })));
  }

  /** Moves all of them back into the draft. */
  takeBack(): void {
    this.draft = [...this.unsent.map(({ text }) => text), this.draft].filter(Boolean).join("\n");
    void this.#set([]);
  }

  async #set(unsent: readonly Unsent[]): Promise<void> {
    this.unsent = unsent;
    this.#listeners.emit();
    const [next] = unsent;
    if (!next || next.error || this.#sending) return;
    this.#sending = true;
    const failed = await this.#deliver(next).then(
      () => [],
      (error: unknown) => [{ ...next, error: describeError(error) }],
    );
    this.#sending = false;
    await this.#set([...failed, ...this.unsent.slice(1)]);
  }
}
