// From a module's exports to tasks, and from bytes to a handler and back.

import { fromJson, toBytes } from "./codec.js";
import { Fatal } from "./errors.js";

/** @typedef {(ctx: import("./context.js").Context, payload: any) => unknown} Handler */

/** @type {WeakSet<Handler>} */
const takesBytes = new WeakSet();

/**
 * Marks a handler whose payload is its exact bytes, and not JSON.
 * @template {(ctx: import("./context.js").Context, payload: Uint8Array) => unknown} H
 * @param {H} handler
 */
export function raw(handler) {
  takesBytes.add(handler);
  return handler;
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
  const payload = takesBytes.has(handler) ? bytes : orFatal(() => fromJson(bytes, "the payload"));
  const result = await handler(ctx, payload);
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
