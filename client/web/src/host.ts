import { type CallOptions, type Client, createClient, type Transport } from "@connectrpc/connect";

import type { ConversationScope } from "./conversation/state.js";
import { Conversation } from "./conversation/store.js";
import { AgentService, type Turn } from "./gen/agenthost/v1/agent_service_pb.js";
import { HostService } from "./gen/agenthost/v1/host_service_pb.js";
import { ProcessService } from "./gen/agenthost/v1/process_service_pb.js";
import { TerminalService } from "./gen/agenthost/v1/terminal_service_pb.js";
import { UiSessionService } from "./gen/agenthost/v1/ui_session_service_pb.js";
import { OrderedInput } from "./input.js";
import { Link, type Timing } from "./link.js";
import type { Unsubscribe } from "./listeners.js";
import { Mirror } from "./mirror.js";
import { type OutputListener, SharedOutput } from "./output.js";
import { OpenQuestions, type QuestionScope } from "./questions/store.js";
import { Slots } from "./slots.js";
import { WeakCache } from "./store.js";
import { type TurnListener, watchTurn } from "./turn-watch.js";
import { listTurns, type TurnFilter } from "./turns.js";
import { type UiSessionListener, watchUiSession } from "./ui-session.js";

export interface HostOptions {
  /** Mirror this workspace alone. By default one stream carries all of them. */
  onlyWorkspace?: string;
  timing?: Partial<Timing>;
  /** How many turns are streamed at once. Further ones share these streams in rotation. Default: 2, and in Node 64. */
  turnStreams?: number;
}

/** A connection to a host. Make one for each window: everything on it shares streams. */
export class AgentHost {
  readonly agents: Client<typeof AgentService>;
  readonly terminals: Client<typeof TerminalService>;
  readonly uiSessions: Client<typeof UiSessionService>;
  readonly processes: Client<typeof ProcessService>;
  /** HostService. */
  readonly admin: Client<typeof HostService>;
  readonly mirror: Mirror;

  readonly #link: Link;
  readonly #output: SharedOutput;
  readonly #input: OrderedInput;
  readonly #turnSlots: Slots;
  readonly #conversations = new WeakCache<Conversation>();
  readonly #openQuestions = new WeakCache<OpenQuestions>();

  constructor(transport: Transport, options: HostOptions = {}) {
    this.agents = createClient(AgentService, transport);
    this.terminals = createClient(TerminalService, transport);
    this.uiSessions = createClient(UiSessionService, transport);
    this.processes = createClient(ProcessService, transport);
    this.admin = createClient(HostService, transport);
    this.#link = new Link(options.timing);
    this.mirror = new Mirror(this.agents, this.#link, options.onlyWorkspace);
    this.#output = new SharedOutput(this.terminals, this.#link);
    this.#input = new OrderedInput(this.terminals);
    this.#turnSlots = new Slots(options.turnStreams ?? 2);
  }

  /** Follows a terminal's output from a redraw on, through reconnects, until the returned function is called. */
  watchOutput(terminalId: string, listener: OutputListener): Unsubscribe {
    return this.#output.watch(terminalId, listener);
  }

  /** Follows the events of a UI session's background processes, through reconnects, over a stream of its own. */
  watchUiSession(uiSessionId: string, listener: UiSessionListener): Unsubscribe {
    return watchUiSession(this.uiSessions, this.#link, uiSessionId, listener);
  }

  /** Follows a turn's events to its end, through reconnects, from its start or from after an event's `cursor`. */
  watchTurn(turnId: string, listener: TurnListener, cursor = ""): Unsubscribe {
    return watchTurn(this.agents, this.#link, this.#turnSlots, { turnId, cursor }, listener);
  }

  /** The turns that match, latest first. A page is fetched when the loop gets to it. */
  listTurns(filter: TurnFilter = {}, options?: CallOptions): AsyncGenerator<Turn, void> {
    return listTurns(this.agents, filter, options);
  }

  /** The store of a conversation. Everybody who asks for the same one shares it. */
  conversation({ terminalId, agentSessionId, recordsOnly }: ConversationScope): Conversation {
    const scope = { terminalId, agentSessionId, recordsOnly: recordsOnly || undefined };
    return this.#conversations.get(JSON.stringify(scope), () => new Conversation(this, this.#link, scope));
  }

  /** The store of some open questions. Everybody who asks for the same ones shares it. */
  openQuestions(of: QuestionScope): OpenQuestions {
    const scope = of === "all" ? of : { workspaceId: of.workspaceId, terminalId: of.terminalId };
    return this.#openQuestions.get(JSON.stringify(scope), () => new OpenQuestions(this, this.#link, scope));
  }

  /** Types into a terminal, in the order of the calls. If one fails, so do those queued behind it. */
  write(terminalId: string, input: string | Uint8Array): Promise<void> {
    return this.#input.write(terminalId, input);
  }

  /** Closes the streams and keeps their positions, as for a hidden window. Plain calls still work. */
  pause(): void {
    this.#link.pause();
  }

  /** Reopens, at once, every stream that is paused, refused or waiting to retry. */
  resume(): void {
    this.#link.resume();
  }
}
