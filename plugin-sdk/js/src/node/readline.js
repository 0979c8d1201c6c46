// Reads a stream line by line. There is no terminal, so nothing here edits lines.

import { EventEmitter, on } from "./events.js";
import { unavailable } from "./internal/errors.js";
import { StringDecoder } from "./string_decoder.js";

export class Interface extends EventEmitter {
  #decoder = new StringDecoder("utf8");
  #partial = "";
  #endedWithReturn = false;
  closed = false;

  /** @param {any} options The input, or options with `input` and `signal`. */
  constructor(options) {
    super();
    /** @type {import("node:stream").Readable} */
    this.input = options.input ?? options;
    /** @type {[string, (value: any) => void][]} */
    const listeners = [
      ["data", (chunk) => this.#split(this.#decoder.write(chunk))],
      ["error", (error) => this.emit("error", error)],
      ["end", () => this.#end()],
    ];
    for (const [name, listener] of listeners) this.input.on(name, listener);
    this.once("close", () => listeners.forEach(([name, listener]) => this.input.off(name, listener)));
    options.signal?.addEventListener("abort", () => this.close());
    this.input.resume();
  }

  /** @param {string} text */
  #split(text) {
    if (text === "") return;
    // "\r\n" is one line ending, also when a chunk ends between the two.
    const lines = (this.#endedWithReturn && text[0] === "\n" ? text.slice(1) : text).split(/\r\n|\n|\r/);
    this.#endedWithReturn = text.endsWith("\r");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    for (const line of lines) this.emit("line", line);
  }

  #end() {
    const last = this.#partial + this.#decoder.end();
    if (last) this.emit("line", last);
    this.close();
  }

  pause() {
    this.input.pause();
    this.emit("pause");
    return this;
  }

  resume() {
    this.input.resume();
    this.emit("resume");
    return this;
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.pause();
    this.emit("close");
  }

  [Symbol.asyncIterator]() {
    const events = on(this, "line", { close: ["close"] });
    const { input } = this;
    let unread = 0;
    // The input waits for the loop, so that a large file is not all in memory at once.
    this.on("line", () => ++unread > 1024 && input.pause());
    return (async function* () {
      for await (const [line] of events) {
        if (--unread === 0) input.resume();
        yield line;
      }
    })();
  }
}

/** @param {unknown} options */
export const createInterface = (options) => new Interface(options);
export const { clearLine, clearScreenDown, cursorTo, emitKeypressEvents, moveCursor } = unavailable(
  "readline",
  "it has no terminal",
);

export default { Interface, createInterface, clearLine, clearScreenDown, cursorTo, emitKeypressEvents, moveCursor };
