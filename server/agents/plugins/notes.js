/* global report */

const NOTE_PAUSE_MS = 200;

/** What happens in a turn, for the history. Notes go in batches, since each report starts a process. */
class Notes {
  #tell;
  #waiting = [];
  /** A host that crashes may lose the last batch, so that goes again with the next. Each note counts once, by its id. */
  #sent = [];
  /** How many pieces of each message have gone. */
  #pieces = new Map();
  #timer;

  /** `about` gives the fields that name the session. */
  constructor(about) {
    this.#tell = () => report("Progress", { ...about(), ...this.take() });
  }

  add(type, id, fields) {
    this.#waiting.splice(/^(text|piece)$/.test(type) ? this.#endOfText() : Infinity, 0, { type, id, ...fields });
    this.#timer ??= setTimeout(this.#tell, NOTE_PAUSE_MS).unref();
  }

  /** OpenCode can tell of a call a moment before the text above it. */
  #endOfText() {
    return this.#waiting.findLastIndex((note) => note.type !== "tool_started") + 1;
  }

  piece(id, text) {
    const last = this.#waiting[this.#endOfText() - 1];
    if (last?.type === "piece" && last.id === id) return void (last.text += text);
    const index = this.#pieces.get(id) ?? 0;
    this.#pieces.set(id, index + 1);
    this.add("piece", id, { index, text });
  }

  /** An agent that knows no price says that the cost is zero. */
  usage(id, fields, cost) {
    if (fields.input + fields.output > 0) this.add("usage", id, { ...fields, cost: cost || undefined });
  }

  /** Reports what is waiting, so that it comes before the next event. */
  flush() {
    if (this.#waiting.length) this.#tell();
  }

  /** The fields that carry the notes. After the turn's `last` event nothing is repeated. */
  take(last) {
    clearTimeout(this.#timer);
    const notes = [...this.#sent, ...this.#waiting];
    [this.#sent, this.#waiting, this.#timer] = [last ? [] : this.#waiting, [], undefined];
    if (last) this.#pieces.clear();
    return { notes };
  }
}

/** The tokens of a step of OpenCode, whose output leaves its reasoning out. */
function stepTokens({ input, output, reasoning, cache }) {
  return { input, output: output + reasoning, cache_read: cache.read, cache_write: cache.write };
}
