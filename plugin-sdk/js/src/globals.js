// The globals that every plugin has. build/features.js lists those that only some get.

import "./stack.js";
import { getRandomBytes } from "wasi:random/random@0.2.6";
import { console } from "./console.js";
import { reportUncaught } from "./loop.js";
import { clearImmediate, clearInterval, clearTimeout, now, setImmediate, setInterval, setTimeout } from "./timers.js";
import { defineGlobals } from "./web/define.js";

/** @type {{ start: number, timeOrigin: number } | undefined} */
let origin;
const getOrigin = () => (origin ??= { start: now(), timeOrigin: Date.now() });

// The engine's own would count from the build.
const performance = {
  now: () => -getOrigin().start + now(),
  get timeOrigin() {
    return getOrigin().timeOrigin;
  },
};

defineGlobals({ setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate });
defineGlobals({ console, performance, reportError: reportUncaught, global: globalThis, self: globalThis });

// The engine's generator is seeded in the build, so it would give every instance the same numbers. This is sfc32.
let [a, b, c, counter] = [0, 0, 0, 0];

function next() {
  const result = (a + b + counter) | 0;
  counter = (counter + 1) | 0 || 1;
  a = b ^ (b >>> 9);
  b = (c + (c << 3)) | 0;
  c = (((c << 21) | (c >>> 11)) + result) | 0;
  return result;
}

Math.random = function random() {
  if (counter === 0) [a, b, c, counter] = new Int32Array(getRandomBytes(16n).buffer);
  return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
};

// The build leaves out the functions' text, so the engine would call them all native. Libraries look for that, and for `class`.
const { toString: sourceOf } = Function.prototype;
Function.prototype.toString = function toString() {
  if (typeof this !== "function" || Reflect.get(this, "fileName") !== "bundle.js" || this === toString)
    return sourceOf.call(this);
  if (Object.getOwnPropertyDescriptor(this, "prototype")?.writable === false) return `class ${this.name} { [code] }`;
  const kind = String(Reflect.get(this, Symbol.toStringTag));
  return `${kind.startsWith("Async") ? "async " : ""}function${kind.includes("Generator") ? "*" : ""} ${this.name}() { [code] }`;
};
