// The engine's `crypto.subtle`, without its promises.

import { settleNow } from "../engine/native.js";

/**
 * @param {string} algorithm "SHA-1", "SHA-256", "SHA-384" or "SHA-512".
 * @param {Uint8Array} bytes
 */
export function digestSync(algorithm, bytes) {
  return new Uint8Array(settleNow(crypto.subtle.digest(algorithm, /** @type {BufferSource} */ (bytes))));
}
