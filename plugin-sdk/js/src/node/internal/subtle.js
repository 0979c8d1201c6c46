// `crypto.subtle` without promises, since Node's functions give their results at once.

import { settleNow } from "../../engine/native.js";

/** @type {Record<string, (...values: any[]) => any>} */
export const subtle = new Proxy(
  {},
  {
    get:
      (_, method) =>
      (/** @type {unknown[]} */ ...values) =>
        settleNow(Reflect.get(crypto.subtle, method).apply(crypto.subtle, values)),
  },
);

/** @type {(bytes: Uint8Array, algorithm: string, usage: string) => CryptoKey} */
export const rawKey = (bytes, algorithm, usage) => subtle.importKey("raw", bytes, algorithm, false, [usage]);
