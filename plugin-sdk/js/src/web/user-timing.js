// The marks and measures of `performance`.

import { onJobEnd } from "../loop.js";

/** @typedef {{ name: string, entryType: string, startTime: number, duration: number, detail: unknown }} Entry */
/** @typedef {{ start?: string | number, end?: string | number, duration?: number, detail?: unknown }} Span */

/** @type {Entry[]} */
let entries = [];
onJobEnd(() => void (entries = []));

/** @param {Entry} entry */
function record(entry) {
  entries.push(entry);
  return entry;
}

/** @param {string | number | undefined} mark A mark's name, or a time. */
function timeOf(mark) {
  if (typeof mark !== "string") return mark;
  const found = entries.findLast(({ name, entryType }) => entryType === "mark" && name === mark);
  if (!found) throw new SyntaxError(`The "${mark}" performance mark has not been set`);
  return found.startTime;
}

/** @type {(entry: Entry, type?: string, name?: string) => boolean} */
const matches = (entry, type = entry.entryType, name = entry.name) => entry.entryType === type && entry.name === name;

/** @type {(type?: string, name?: string) => Entry[]} */
const find = (type, name) =>
  entries.filter((entry) => matches(entry, type, name)).sort((a, b) => a.startTime - b.startTime);

/** @type {(type: string, name?: string) => void} */
const clear = (type, name) => void (entries = entries.filter((entry) => !matches(entry, type, name)));

Object.assign(performance, {
  /** @type {(name: string, options?: { startTime?: number, detail?: unknown }) => Entry} */
  mark: (name, { startTime = performance.now(), detail = null } = {}) =>
    record({ name, entryType: "mark", startTime, duration: 0, detail }),

  /** @type {(name: string, from?: string | Span, to?: string) => Entry} */
  measure(name, from, to) {
    const span = typeof from === "object" ? { end: to, ...from } : { start: from, end: to };
    const [start, length] = [timeOf(span.start), span.duration];
    const end = timeOf(span.end) ?? (start === undefined || length === undefined ? performance.now() : start + length);
    const startTime = start ?? (length === undefined ? 0 : end - length);
    return record({ name, entryType: "measure", startTime, duration: end - startTime, detail: span.detail ?? null });
  },

  getEntries: () => find(),
  getEntriesByType: (/** @type {string} */ type) => find(type),
  getEntriesByName: (/** @type {string} */ name, /** @type {string=} */ type) => find(type, name),
  clearMarks: (/** @type {string=} */ name) => clear("mark", name),
  clearMeasures: (/** @type {string=} */ name) => clear("measure", name),
});
