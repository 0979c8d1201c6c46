// A plugin has one global object, so only what runs in the present context works.

import { unavailable } from "./internal/errors.js";

export const { Script, compileFunction, createContext, runInContext, runInNewContext } = unavailable(
  "vm",
  "it has only one context",
);
export const isContext = () => false;

/** @param {string} code */
// oxlint-disable-next-line no-eval -- Running code is what this function is for.
export const runInThisContext = (code) => globalThis.eval(code);

export default {
  Script, compileFunction, createContext, runInContext, runInNewContext, isContext, runInThisContext,
};
