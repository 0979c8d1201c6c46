// From a module's exports to tasks, and from bytes to a handler and back.

import { fromJson, toBytes } from "./codec.js";
import { Fatal } from "./errors.js";

/** @typedef {(ctx: import("./context.js").Context<any>, payload: any) => unknown} Handler */

/** @type {WeakSet<object>} */
const takesBytes = new WeakSet();

/**
 * Marks a handler whose payload is its exact bytes, and not JSON. For batches, write `raw(batch(handler))`.
 * @template {((ctx: import("./context.js").Context<any>, payload: Uint8Array) => unknown)
 *   | import("./batch.js").BatchHandler<Uint8Array>} H
 * @param {H} handler
 */
export function raw(handler) {
  takesBytes.add(handler);
  return handler;
}

/** @param {object} handler */
export const isRaw = (handler) => takesBytes.has(handler);

/**
 * @param {unknown} handler
 * @returns {handler is import("./batch.js").BatchHandler}
 */
export function isBatch(handler) {
  return typeof handler === "function" && Object.hasOwn(handler, "handleItems");
}

/**
 * The name of the export behind each task. Tasks are the exported functions, but for classes, and the default export is `main`.
 * @param {Record<string, unknown>} module
 * @param {boolean} hasRun False if top-level code stopped early, so that an export with no value yet may be a function.
 */
export function findTasks(module, hasRun) {
  /** @type {Map<string, string>} */
  const tasks = new Map();
  for (const [exported, value] of Object.entries(module)) {
    const isTask = typeof value === "function" ? !/^class\b/.test(String(value)) : value === undefined && !hasRun;
    if (!isTask) continue;
    const name = exported === "default" ? "main" : exported;
    if (tasks.has(name)) throw new TypeError("the plugin exports both `main` and a default, which is `main` too");
    tasks.set(name, exported);
  }
  if (tasks.size === 0) throw new TypeError("the plugin has no tasks: export a function");
  return tasks;
}

/**
 * @param {Handler} handler
 * @param {import("./context.js").Context} ctx
 * @param {Uint8Array} bytes
 */
export async function serve(handler, ctx, bytes) {
  return encodeResult(await handler(ctx, decodePayload(handler, bytes)));
}

/**
 * @param {object} handler
 * @param {Uint8Array} bytes
 */
export function decodePayload(handler, bytes) {
  return isRaw(handler) ? bytes : orFatal(() => fromJson(bytes, "the payload"));
}

/** @param {unknown} result */
export function encodeResult(result) {
  return orFatal(() => toBytes(result, "the result"));
}

/**
 * A node knows these errors by their first words, so they get no class name and no stack.
 * @template T
 * @param {() => T} convert
 */
function orFatal(convert) {
  try {
    return convert();
  } catch (error) {
    throw new Fatal(/** @type {Error} */ (error).message);
  }
}
