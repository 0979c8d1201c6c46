// WIT's functions as JavaScript's. The build writes a module for each interface, which calls these.

import { camelCase, layout, SCRATCH } from "./layout.js";
import { native } from "./native.js";
import { freeWritten, reader, resources, writer } from "./values.js";

/** @import { Signature } from "./layout.js" */

const PARAMS = native.scratch + SCRATCH.params;

/**
 * A function that gives a WIT `result` returns its value, or throws an error whose `payload` is WIT's error.
 * @param {string} id Such as `thallo:plugin/env@1.1.0#get`.
 * @param {Signature} signature
 * @returns {(...values: unknown[]) => any}
 */
export function bindImport(id, { params, result }) {
  const call = native.imports[id];
  const write = writer({ kind: "tuple", fields: params }, true);
  const read = result && reader(result);
  const isFallible = result?.kind === "result";
  const resultAt = native.scratch + SCRATCH.importResult;
  return (...values) => {
    write(PARAMS, values);
    call();
    freeWritten();
    const value = read?.(resultAt);
    if (!isFallible) return value;
    if (value.tag === "ok") return value.val;
    throw Object.assign(new Error(value.val.message ?? value.val.val ?? value.val), { payload: value.val });
  };
}

/**
 * @param {string} owner The interface's id.
 * @param {string} name
 * @param {[string, Signature][]} methods
 */
export function bindResource(owner, name, methods) {
  const drop = bindImport(`${owner}#[drop]${name}`, { params: [["handle", { kind: "u32" }]], result: null });
  /** @type {Record<string | symbol, unknown>} */
  const prototype = (resources[`${owner}#${name}`] = {});
  prototype[Symbol.dispose] = /** @this {{ handle?: number }} */ function () {
    if (this.handle !== undefined) drop(this.handle);
    this.handle = undefined;
  };
  for (const [method, signature] of methods) {
    const call = bindImport(`${owner}#${method}`, signature);
    prototype[camelCase(method.split(".")[1])] = function (/** @type {unknown[]} */ ...values) {
      return call(this, ...values);
    };
  }
}

/**
 * The glue leaves an export's parameters side by side, 4 bytes each. That is a tuple of strings and lists.
 * @param {[string, Signature][]} signatures
 * @param {Record<string, (...values: any[]) => unknown>} functions
 */
export function bindExports(signatures, functions) {
  const calls = signatures.map(([name, { params, result }]) => {
    const read = reader({ kind: "tuple", fields: params });
    if (!result || layout(result).flat.length < 2) throw new TypeError(`the glue cannot return the result of ${name}`);
    const write = writer(result);
    return () => write(native.scratch + SCRATCH.exportResult, functions[name](...read(PARAMS)));
  });
  native.onExport = (index) => {
    freeWritten();
    calls[index]();
  };
}
