// Packs a position in source text into 32 bits. build/origins.js writes these, and stack.js reads them.

/** An origin is a file's index times this, plus a line. */
export const LINES = 2 ** 18;
const COLUMNS = 2 ** 12;

/**
 * A place in the bundle, whose lines are short but for long strings.
 * @param {number} line
 * @param {number} column
 */
export const place = (line, column) => line * COLUMNS + Math.min(column, COLUMNS - 1);
