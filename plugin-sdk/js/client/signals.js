// The request that sends a signal to a job.

import { randomUUID } from "node:crypto";

import { toJson } from "../src/codec.js";
import { readSignalReceipt } from "./answers.js";
import { refusal, refuseUnknown, refusingInvalid, wellFormed } from "./new-job.js";
import { jobPath, pathSegment } from "./requests.js";

/**
 * It always has a key, so it is safe to send again when its answer is lost.
 * @param {string} id
 * @param {string} name
 * @param {unknown} value
 * @param {import("./types.js").SignalOptions} options
 */
export function signalRequest(id, name, value, { key, ...unknown }) {
  refuseUnknown(unknown, "key");
  const path = `${jobPath(id)}/signals/${pathSegment(name, "the signal's name")}`;
  const body = refusingInvalid(() => toJson(value, "the signal's value"));
  if (body === "null") throw refusal("a signal's value cannot be `null`, which a handler could not tell from a timeout");
  const read = (/** @type {string} */ text) => {
    const receipt = readSignalReceipt(text);
    // With a key that was made here, the signal duplicates only this same call, whose first answer was lost.
    return receipt && { ...receipt, duplicate: receipt.duplicate && key != null };
  };
  return { method: "POST", path, body, idempotencyKey: key == null ? randomUUID() : checkKey(key), read };
}

/**
 * A key travels in a header, and Node.js throws a `TypeError` for some characters there.
 * @param {string} key
 */
function checkKey(key) {
  if (/^[!-~]{1,256}$/.test(wellFormed(key, "`key`"))) return key;
  throw refusal("`key` must be 1 to 256 visible ASCII characters, with no space");
}
