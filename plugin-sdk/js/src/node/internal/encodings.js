// Buffer's encodings. They use the engine's own routines where it has any, since loops in JavaScript are slow here.

import { coded } from "./errors.js";

/** @typedef {{ name: string, encode(text: string): Uint8Array, decode(bytes: Uint8Array): string }} Encoding */

/** How many arguments one call of `String.fromCharCode` gets. */
const BATCH = 8192;
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @param {Uint16Array} codes */
function fromCodes(codes) {
  let text = "";
  for (let at = 0; at < codes.length; at += BATCH)
    text += Reflect.apply(String.fromCharCode, null, codes.subarray(at, at + BATCH));
  return text;
}

/** @param {string} text */
function toCodes(text) {
  const codes = new Uint16Array(text.length);
  for (let at = text.length; at-- > 0;) codes[at] = text.charCodeAt(at);
  return codes;
}

/**
 * The engine's routines refuse what Node lets pass, so such text goes the slower way.
 * @type {(strict: (text: string) => Uint8Array, lenient: (text: string) => Uint8Array) => Encoding["encode"]}
 */
const either = (strict, lenient) => (text) => {
  try {
    return strict(text);
  } catch {
    return lenient(text);
  }
};

const toLatin1 = either(
  (text) => Uint8Array.fromBase64(btoa(text)),
  (text) => new Uint8Array(toCodes(text)),
);
/** @param {Uint8Array} bytes */
const fromLatin1 = (bytes) => atob(bytes.toBase64());

/**
 * Node takes both alphabets, skips other characters, and stops at the padding.
 * @param {string} text
 */
function fromAnyBase64(text) {
  const digits = text
    .split("=", 1)[0]
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z0-9+/]+/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

/**
 * Node stops at the first pair that is not hexadecimal.
 * @param {string} text
 */
const fromAnyHex = (text) => Uint8Array.fromHex(text.slice(0, text.search(/[^0-9a-fA-F]|$/) & ~1));

/** @type {Encoding[]} */
export const ENCODINGS = [
  { name: "utf8", encode: (text) => encoder.encode(text), decode: (bytes) => decoder.decode(bytes) },
  { name: "latin1", encode: toLatin1, decode: fromLatin1 },
  {
    name: "ascii",
    encode: toLatin1,
    decode: (bytes) =>
      fromLatin1(bytes).replace(/[\x80-\xff]/g, (high) => String.fromCharCode(high.charCodeAt(0) & 0x7f)),
  },
  { name: "hex", encode: either(Uint8Array.fromHex, fromAnyHex), decode: (bytes) => bytes.toHex() },
  { name: "base64", encode: either(Uint8Array.fromBase64, fromAnyBase64), decode: (bytes) => bytes.toBase64() },
  {
    name: "base64url",
    encode: fromAnyBase64,
    decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
  },
  {
    name: "ucs2",
    encode: (text) => new Uint8Array(toCodes(text).buffer),
    decode: (bytes) => fromCodes(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >>> 1)),
  },
];

const BY_NAME = new Map(ENCODINGS.map((encoding) => [encoding.name, encoding]));
const ALIASES = { "utf-8": "utf8", binary: "latin1", "ucs-2": "ucs2", utf16le: "ucs2", "utf-16le": "ucs2" };
for (const [alias, name] of Object.entries(ALIASES)) BY_NAME.set(alias, /** @type {Encoding} */ (BY_NAME.get(name)));

/** @param {any} name */
export const findEncoding = (name) => BY_NAME.get(name) ?? BY_NAME.get(String(name).toLowerCase());

/** @param {unknown} name UTF-8 if there is none. */
export function encodingNamed(name) {
  const encoding = name ? findEncoding(name) : ENCODINGS[0];
  if (!encoding) throw coded("ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`, TypeError);
  return encoding;
}
