// Numbers, times and bytes as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {[number, string][]} */
const UNITS = [[86_400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(Math.round(value * 100) / 100);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = UNITS.find(([least]) => seconds >= least) ?? [1, "s"];
  const value = seconds / size;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${unit}`;
}

/**
 * @param {string} from
 * @param {string} to
 */
export function secondsBetween(from, to) {
  return (Date.parse(to) - Date.parse(from)) / 1000;
}

/**
 * @param {string} time
 * @param {string} now The store's, since a browser's clock may be off.
 */
export function relative(time, now) {
  const seconds = Math.round(secondsBetween(time, now));
  if (seconds === 0) return "now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @param {string | number} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 2 ** 20) return `${Math.round(bytes / 2 ** 10)} KiB`;
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/**
 * An error's first line, and the lines below it, which are usually a stack.
 * @param {string} error
 */
export function splitError(error) {
  const lines = error.trim().split("\n");
  // A Rust panic has only its place and a colon on the first line, and its message on the second.
  const isContinued = lines[0].endsWith(":") && /^\S/.test(lines[1] ?? "");
  return { message: lines.splice(0, isContinued ? 2 : 1).join(" "), below: lines };
}

/**
 * The text of a payload or result, in whichever of its three forms it came.
 * @param {Record<string, unknown>} owner
 * @param {string} name
 * @param {number} [indent]
 * @returns {{form: string, text: string} | null}
 */
export function bytes(owner, name, indent) {
  if (name in owner) return { form: "JSON", text: JSON.stringify(owner[name], null, indent) };
  const form = ["text", "base64"].find((suffix) => `${name}_${suffix}` in owner);
  return form ? { form, text: String(owner[`${name}_${form}`]) } : null;
}
