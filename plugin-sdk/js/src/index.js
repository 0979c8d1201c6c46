// Write Thallo job handlers in JavaScript. Each function that plugin.js exports is a task.

export { batch } from "./batch.js";
export { Context } from "./context.js";
export { ChildError, Denied, Failed, Fatal, HostError, Invalid, Retry, Snooze, Throttle, TooLarge, Waiting } from "./errors.js";
export { raw } from "./tasks.js";

/**
 * @template [Result=any]
 * @typedef {import("./typed-tasks.js").ChildEnd<Result>} ChildEnd
 */

/**
 * @template [Payload=any]
 * @typedef {import("./batch.js").Item<Payload>} Item
 */

/**
 * @template [Payload=any]
 * @template [Returned=unknown]
 * @typedef {import("./batch.js").BatchHandler<Payload, Returned>} BatchHandler
 */
