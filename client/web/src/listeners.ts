export type Unsubscribe = () => void;

/** Calls a listener. What it throws is reported as uncaught, and breaks neither the stream nor other listeners. */
export function notify<Args extends unknown[], Result>(
  listener: ((...args: Args) => Result) | undefined,
  ...args: Args
): Result | undefined {
  try {
    return listener?.(...args);
  } catch (error) {
    reportUncaught(error);
    return undefined;
  }
}

export function reportUncaught(error: unknown): void {
  queueMicrotask(() => {
    throw error;
  });
}

export class Listeners<Args extends unknown[] = []> {
  // Boxed, so that one function can be added twice and removed once.
  readonly #all = new Set<{ listener: (...args: Args) => void }>();

  get size(): number {
    return this.#all.size;
  }

  add(listener: (...args: Args) => void): Unsubscribe {
    const entry = { listener };
    this.#all.add(entry);
    return () => void this.#all.delete(entry);
  }

  emit(...args: Args): void {
    for (const entry of [...this.#all]) {
      if (this.#all.has(entry)) notify(entry.listener, ...args);
    }
  }
}

export class KeyedListeners {
  readonly #byKey = new Map<string, Listeners>();

  add(key: string, listener: () => void): Unsubscribe {
    const listeners = this.#byKey.get(key) ?? new Listeners();
    this.#byKey.set(key, listeners);
    const remove = listeners.add(listener);
    return () => {
      remove();
      if (this.#byKey.get(key)?.size === 0) this.#byKey.delete(key);
    };
  }

  emit(key: string): void {
    this.#byKey.get(key)?.emit();
  }
}
