// Gives `error.stack` the form that it has in Node, with the files and lines that the bundle was made from.

import { native } from "./engine/native.js";

/** How the names of the SDK's own files start. */
export const SDK_FILE = "thallo:";

const { files } = native.origins;
/** build/origins.js describes it. */
const table = new Uint32Array(Uint8Array.fromBase64(native.origins.table).buffer);
native.origins.table = "";

Error.stackTraceLimit = 30;
Error.prepareStackTrace = (error, sites) => {
  let stack = Error.prototype.toString.call(error);
  for (const site of sites) {
    if (site.getFileName() !== "bundle.js") continue;
    const origin = locate(site.getLineNumber() ?? 0, site.getColumnNumber() ?? 0);
    if (origin) stack += `\n    at ${site.getFunctionName() || "<anonymous>"} (${origin})`;
  }
  return stack;
};

/**
 * @param {number} line
 * @param {number} column
 */
function locate(line, column) {
  let low = 0;
  for (let high = table.length / 3; low < high;) {
    const middle = (low + high) >> 1;
    if ((table[middle * 3] - line || table[middle * 3 + 1] - column) <= 0) low = middle + 1;
    else high = middle;
  }
  const origin = table[low * 3 - 1];
  const file = low > 0 && files[origin >>> 18];
  return file && `${file}:${origin & 0x3ffff}`;
}
