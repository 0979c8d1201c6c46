// Run Thallo's jobs inside your own application, which a node sends them to as signed requests.

export { Fatal, Retry, Snooze, Throttle } from "../src/errors.js";
export { raw } from "./attempt.js";
export { Context } from "./context.js";
export { Receiver } from "./receiver.js";

/** @typedef {import("./attempt.js").Handler} Handler */
/** @typedef {import("./protocol.js").Job} Job */
/** @typedef {import("./report.js").Report} Report */
