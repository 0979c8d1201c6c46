import { format } from "./internal/inspect.js";

/** A console that writes to streams. */
export class Console {
  /**
   * @param {any} stdout A stream, or options with `stdout` and `stderr`.
   * @param {any} [stderr]
   */
  constructor(stdout, stderr = stdout.stderr ?? stdout.stdout ?? stdout) {
    /** @type {(stream: any) => (...values: unknown[]) => void} */
    const printer =
      (stream) =>
      (...values) =>
        stream.write(`${format(...values)}\n`);
    this.log = this.info = this.debug = printer(stdout.stdout ?? stdout);
    this.error = this.warn = this.trace = printer(stderr);
  }
}

/** @type {(method: "log" | "info" | "debug" | "warn" | "error" | "trace") => (...values: unknown[]) => void} */
const forward =
  (method) =>
  (...values) =>
    console[method](...values);
export const [log, info, debug] = [forward("log"), forward("info"), forward("debug")];
export const [warn, error, trace] = [forward("warn"), forward("error"), forward("trace")];

export default Object.assign(console, { Console });
