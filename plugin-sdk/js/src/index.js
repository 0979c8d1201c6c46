// Write Thallo job handlers in JavaScript. Each function that plugin.js exports is a task.

export { Context } from "./context.js";
export { Denied, Failed, Fatal, HostError, Invalid, Retry, Snooze, TooLarge } from "./errors.js";
export { raw } from "./tasks.js";
