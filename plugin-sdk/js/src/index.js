// Write Thallo job handlers in JavaScript. Each function that plugin.js exports is a task.

export { batch } from "./batch.js";
export { Context } from "./context.js";
export { Denied, Failed, Fatal, HostError, Invalid, Retry, Snooze, Throttle, TooLarge } from "./errors.js";
export { raw } from "./tasks.js";

/**
 * @template [Payload=any]
 * @typedef {import("./batch.js").Item<Payload>} Item
 */

/**
 * @template [Payload=any]
 * @template [Returned=unknown]
 * @typedef {import("./batch.js").BatchHandler<Payload, Returned>} BatchHandler
 */
