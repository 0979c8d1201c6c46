// Logs and stack traces, as the node wants them.

/** The node keeps 4 KiB of an error. */
const MAX_FRAMES = 12;

/**
 * Where each line of the bundle came from: an index into `files` and a line. build.js appends it to the bundle.
 * @typedef {{ files: string[], lines: ([number, number] | 0)[] }} Origins
 */

/**
 * The error on the first line, since lists show only that, and then its stack without the SDK's frames.
 * @param {unknown} error
 */
export function explain(error) {
  const lines = [];
  for (const seen = new Set(); seen.size === 0 || (error !== undefined && !seen.has(error)); ) {
    lines.push((seen.size > 0 ? "Caused by " : "") + (error instanceof Error ? String(error) : show(error)));
    seen.add(error);
    if (!(error instanceof Error)) break;
    lines.push(...String(error.stack).split("\n").flatMap(locate).slice(0, MAX_FRAMES));
    error = error.cause;
  }
  return lines.join("\n");
}

/** @param {string} frame Such as `name@bundle.js:12:3`. */
function locate(frame) {
  const origins = /** @type {Origins | undefined} */ (Reflect.get(globalThis, "thalloOrigins"));
  const [, name, line] = /^(?:async\*)?(.*)@.*bundle\.js:(\d+):\d+$/.exec(frame) ?? [];
  const origin = origins?.lines[Number(line) - 1];
  return origin ? [`    at ${name || "<anonymous>"} (${origins.files[origin[0]]}:${origin[1]})`] : [];
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function show(value) {
  if (value instanceof Error) return explain(value);
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `${part}n` : part));
  } catch {
    return Object.prototype.toString.call(value);
  }
}

/**
 * Routes `console` to the job's log. Top-level code runs before this, while the plugin is built.
 * @param {import("./host.js").Host} host
 */
export function captureConsole(host) {
  for (const method of /** @type {const} */ (["error", "warn", "info", "log", "debug", "trace"])) {
    console[method] = (...values) => host.log.write(method === "log" ? "info" : method, values.map(show).join(" "));
  }
}
