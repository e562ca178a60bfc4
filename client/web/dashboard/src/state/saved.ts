import { Store } from "./store.js";

/** A value in the browser's local storage, the same in every tab. The name carries the version of its format. */
export class Saved<Value> extends Store<Value> {
  readonly #name: string;
  readonly #initial: Value;

  constructor(name: string, initial: Value) {
    super(initial);
    this.#name = name;
    this.#initial = initial;
    this.set(this.#read());
    addEventListener("storage", ({ key }) => (key === name || key === null) && this.set(this.#read()));
  }

  /** `change` gets what is stored now, which another tab may just have written. */
  update(change: (value: Value) => Value): void {
    const value = change(this.#read());
    try {
      localStorage.setItem(this.#name, JSON.stringify(value));
    } catch {
      // The storage is full. This tab still has the value.
    }
    this.set(value);
  }

  #read(): Value {
    try {
      return (JSON.parse(localStorage.getItem(this.#name) ?? "null") as Value | null) ?? this.#initial;
    } catch {
      return this.#initial;
    }
  }
}
