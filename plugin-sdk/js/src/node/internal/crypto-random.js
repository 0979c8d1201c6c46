// Random values, which come from the node.

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import { withCallback } from "./callbacks.js";
import { checkInteger } from "./errors.js";

/** The most that `getRandomValues` fills at once. */
const BATCH = 65536;

/** @type {<Bytes>(buffer: Bytes, offset?: number, size?: number) => Bytes} */
export function randomFillSync(buffer, offset = 0, size) {
  const width = /** @type {any} */ (buffer).BYTES_PER_ELEMENT ?? 1;
  const whole = toBytes(buffer);
  const room = whole.length / width - checkInteger("offset", offset, 0, whole.length / width);
  const bytes = whole.subarray(offset * width, (offset + checkInteger("size", size ?? room, 0, room)) * width);
  for (let at = 0; at < bytes.length; at += BATCH) crypto.getRandomValues(bytes.subarray(at, at + BATCH));
  return buffer;
}

export const randomFill = withCallback(randomFillSync);

/** @type {(work: (...values: any[]) => unknown) => (...values: any[]) => any} */
const withOptionalCallback =
  (work) =>
  (...values) =>
    (typeof values.at(-1) === "function" ? withCallback(work) : work)(...values);

export const randomBytes = withOptionalCallback((size) =>
  randomFillSync(Buffer.alloc(checkInteger("size", size, 0, 2 ** 31 - 1))),
);

export const randomInt = withOptionalCallback((first, second) => {
  const [min, max] = second === undefined ? [0, first] : [first, second];
  checkInteger("min", min, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
  const range = checkInteger("max", max, min + 1, min + 2 ** 48 - 1) - min;
  // Values from the last, partial round of the range would make small results likelier.
  for (;;) {
    const value = randomBytes(6).readUIntBE(0, 6);
    if (value < 2 ** 48 - (2 ** 48 % range)) return min + (value % range);
  }
});
