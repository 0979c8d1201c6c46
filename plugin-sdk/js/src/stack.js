// Gives `error.stack` the form that it has in Node, with the files and lines that the bundle was made from.

import { native } from "./engine/native.js";
import { LINES, place } from "./engine/places.js";

const table = new Uint32Array(native.origins);

Error.stackTraceLimit = 30;
Error.prepareStackTrace = native.prepareStackTrace;
native.formatStack = (error, sites) => {
  let stack = Error.prototype.toString.call(error);
  for (const site of sites) {
    if (site.getFileName() !== "bundle.js") continue;
    const origin = locate(place(site.getLineNumber() ?? 0, site.getColumnNumber() ?? 0));
    // The bundle wraps each module in a function that is named after its file.
    const name = site.getFunctionName()?.replace(/.*\.[cm]?[jt]sx?$/, "<top level>");
    if (origin) stack += `\n    at ${name || "<anonymous>"} (${origin})`;
  }
  return stack;
};

/** @param {number} wanted */
function locate(wanted) {
  let low = 0;
  for (let high = table.length / 2; low < high;) {
    const middle = (low + high) >> 1;
    if (table[middle * 2] <= wanted) low = middle + 1;
    else high = middle;
  }
  const origin = table[low * 2 - 1];
  const file = native.files[Math.floor(origin / LINES)];
  return file && `${file}:${origin % LINES}`;
}
