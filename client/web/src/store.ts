import type { ConnectError } from "@connectrpc/connect";

import { Listeners, type Unsubscribe } from "./listeners.js";

export interface Freshness {
  /**
   * - `loading`: nothing is known yet.
   * - `live`: it follows the host.
   * - `stale`: it holds what it last knew, if anything, and will catch up by itself.
   * - `refused`: the host said no, as to a wrong token. Only `AgentHost.resume` tries again.
   */
  readonly phase: "loading" | "live" | "stale" | "refused";
  /** Why it is stale or refused. A pause has none. */
  readonly error?: ConnectError;
}

/** What a loss makes of `before`. The same failure again is no news. */
export function afterLoss(before: Freshness, error: ConnectError | undefined, final: boolean): Freshness {
  if (error && error.message === before.error?.message) return before;
  return { phase: final ? "refused" : "stale", error };
}

/** `next`, or `old` if it has the same members, so that `===` tells what changed. */
export function reuse<Value extends object>(old: Value, next: Value): Value {
  const isSame = (key: string) => old[key as keyof Value] === next[key as keyof Value];
  return Object.keys(old).every(isSame) && Object.keys(next).every(isSame) ? old : next;
}

/** A state that follows the host while anybody subscribes, and is forgotten when nobody does. */
export abstract class Store<State extends object> {
  readonly #initial: State;
  readonly #listeners = new Listeners();
  #state: State;
  #stop: Unsubscribe | undefined;

  constructor(initial: State) {
    this.#initial = initial;
    this.#state = initial;
  }

  /** A new object after each change. What did not change in it keeps its identity. */
  get state(): State {
    return this.#state;
  }

  /** The listener is called after each change from now on, and not for the state that this call leaves. */
  readonly subscribe = (listener: () => void): Unsubscribe => {
    this.#stop ??= this.start();
    const remove = this.#listeners.add(listener);
    return () => {
      remove();
      // React unsubscribes and subscribes in one go. The state outlasts that.
      queueMicrotask(() => {
        if (this.#listeners.size > 0) return;
        this.#stop?.();
        this.#stop = undefined;
        this.#state = this.#initial;
      });
    };
  };

  protected abstract start(): Unsubscribe;

  protected publish(state: State): void {
    if (reuse(this.#state, state) === this.#state) return;
    this.#state = state;
    this.#listeners.emit();
  }
}

/** One value for each key, for as long as anybody holds it. */
export class WeakCache<Value extends object> {
  readonly #values = new Map<string, WeakRef<Value>>();
  readonly #collected = new FinalizationRegistry<string>((key) => {
    if (!this.#values.get(key)?.deref()) this.#values.delete(key);
  });

  get(key: string, make: () => Value): Value {
    let value = this.#values.get(key)?.deref();
    if (!value) {
      value = make();
      this.#values.set(key, new WeakRef(value));
      this.#collected.register(value, key);
    }
    return value;
  }
}
