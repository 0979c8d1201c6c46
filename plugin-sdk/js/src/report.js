// Errors and values as text, for a job's error and its log.

import { SDK_FILE } from "./stack.js";

/** The node keeps 4 KiB of an error. */
const MAX_FRAMES = 12;
/** Past these, only the user's own frames are shown. */
const MAX_LIBRARY_FRAMES = 6;

/**
 * The error on the first line, since lists show only that, and then its stack without the SDK's frames.
 * @param {unknown} error
 */
export function explain(error) {
  const lines = [];
  for (const seen = new Set(); seen.size === 0 || (error !== undefined && !seen.has(error));) {
    lines.push((seen.size > 0 ? "Caused by " : "") + (error instanceof Error ? String(error) : show(error)));
    seen.add(error);
    if (!(error instanceof Error)) break;
    lines.push(...frames(error));
    error = error.cause ?? (error instanceof AggregateError ? error.errors[0] : undefined);
  }
  return lines.join("\n");
}

/** @param {Error} error */
function frames(error) {
  return String(error.stack)
    .split("\n")
    .filter((line) => line.startsWith("    at ") && !line.includes(`(${SDK_FILE}`))
    .filter((line, index) => index < MAX_LIBRARY_FRAMES || !line.includes("node_modules/"))
    .slice(0, MAX_FRAMES);
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function show(value) {
  if (value instanceof Error) return explain(value);
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `${part}n` : part));
  } catch {
    return Object.prototype.toString.call(value);
  }
}
