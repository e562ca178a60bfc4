import type { AgentHost } from "../host.js";
import type { Link } from "../link.js";
import type { Unsubscribe } from "../listeners.js";
import { Store } from "../store.js";
import { Follower } from "./follower.js";
import { type ConversationScope, type ConversationState, LOADING } from "./state.js";

/** Turns that are ready to draw, kept current while anybody subscribes. With no subscriber its methods do nothing. */
export class Conversation extends Store<ConversationState> {
  readonly #follow: (() => Follower) | undefined;
  #follower: Follower | undefined;

  constructor(host: AgentHost, link: Link, scope: ConversationScope) {
    // A binding has no session id until its agent tells. The host would take that for no filter at all.
    const ids = [scope.terminalId, scope.agentSessionId];
    const isNamed = ids.some(Boolean) && !ids.includes("");
    super(isNamed ? LOADING : { ...LOADING, phase: "live" });
    if (isNamed) this.#follow = () => new Follower(host, link, scope, (state) => this.publish(state));
  }

  /** Lists the turns now. Call it after queueing or withdrawing a prompt, which otherwise shows a little later. */
  readonly refresh = (): void => this.#follower?.refresh();

  /** Adds a page of earlier turns. */
  readonly loadOlder = (): void => void this.#follower?.loadOlder();

  /** Reads the events of a turn that had ended before, or tries again for one whose events have `failed`. */
  readonly loadEvents = (turnId: string): void => this.#follower?.loadEvents(turnId);

  protected start(): Unsubscribe {
    this.#follower = this.#follow?.();
    return () => {
      this.#follower?.stop();
      this.#follower = undefined;
    };
  }
}
