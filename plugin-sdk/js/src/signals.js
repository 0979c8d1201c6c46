// Values that others send to a job while it runs or waits.

import { encoder, fromJson, text, toJson } from "./codec.js";
import { millis, Waiting } from "./errors.js";

/** @import { Link } from "./link.js" */

/**
 * @param {Link} link
 * @param {string} name
 * @param {number | undefined} timeout
 */
export function receiveSignal(link, name, timeout) {
  const signal = `the signal ${JSON.stringify(text(name, "a signal's name"))}`;
  const ms = timeout == null || timeout === Infinity ? undefined : BigInt(millis(timeout, "a signal's timeout"));
  const reception = link.call((host) => host.signals.receive(name, ms));
  if (reception.tag === "must-wait") throw new Waiting(signal);
  return reception.tag === "value" ? fromJson(reception.val, `the value of ${signal}`) : undefined;
}

/**
 * @param {Link} link
 * @param {string} id
 * @param {string} name
 * @param {unknown} value
 */
export function sendSignal(link, id, name, value) {
  const json = toJson(value, `the value of the signal ${JSON.stringify(text(name, "a signal's name"))}`);
  link.call((host) => host.signals.send(text(id, "a job's id"), name, encoder.encode(json)));
}
