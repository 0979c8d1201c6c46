// Buffer's encodings. They use the engine's own routines where it has any, since loops in JavaScript are slow here.

import { coded } from "./errors.js";

/** @typedef {{ name: string, encode(text: string): Uint8Array, decode(bytes: Uint8Array): string }} Encoding */

/** How many arguments one call of `String.fromCharCode` gets. */
const BATCH = 8192;
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
/** @type {any} Older engines lack `toHex`, `toBase64` and their opposites. */
const Bytes = Uint8Array;

/** @param {Uint8Array | Uint16Array} codes */
function fromCodes(codes) {
  let text = "";
  for (let at = 0; at < codes.length; at += BATCH) {
    const batch = codes.length <= BATCH ? codes : codes.subarray(at, at + BATCH);
    text += Reflect.apply(String.fromCharCode, null, batch);
  }
  return text;
}

/**
 * @template {Uint8Array | Uint16Array} Codes
 * @param {string} text
 * @param {Codes} codes
 */
function toCodes(text, codes) {
  for (let at = 0; at < text.length; at++) codes[at] = text.charCodeAt(at);
  return codes;
}

/** @param {string} text */
const toLatin1 = (text) => toCodes(text, new Uint8Array(text.length));

/**
 * Node takes both alphabets, skips other characters, and stops at the padding.
 * @param {string} text
 */
function fromBase64(text) {
  let digits = text.split("=", 1)[0];
  if (/[^A-Za-z0-9+/]/.test(digits)) digits = digits.replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]+/g, "");
  if (digits.length % 4 === 1) digits = digits.slice(0, -1);
  return Bytes.fromBase64 ? Bytes.fromBase64(digits) : toLatin1(atob(digits));
}

/** @param {Uint8Array} bytes */
const toBase64 = (bytes) => Bytes.prototype.toBase64?.call(bytes) ?? btoa(fromCodes(bytes));

/**
 * Node stops at the first pair that is not hexadecimal.
 * @param {string} text
 */
function fromHex(text) {
  const bad = text.search(/[^0-9a-fA-F]/);
  const length = (bad < 0 ? text.length : bad) >>> 1;
  if (Bytes.fromHex) return Bytes.fromHex(text.slice(0, length * 2));
  return Uint8Array.from({ length }, (_, at) => parseInt(text.slice(at * 2, at * 2 + 2), 16));
}

/** @param {Uint8Array} bytes */
function toHex(bytes) {
  return Bytes.prototype.toHex?.call(bytes) ?? Array.from(bytes, (byte) => (byte + 256).toString(16).slice(1)).join("");
}

/** @type {Encoding[]} */
export const ENCODINGS = [
  { name: "utf8", encode: (text) => encoder.encode(text), decode: (bytes) => decoder.decode(bytes) },
  { name: "latin1", encode: toLatin1, decode: fromCodes },
  { name: "ascii", encode: toLatin1, decode: (bytes) => fromCodes(bytes.map((byte) => byte & 0x7f)) },
  { name: "hex", encode: fromHex, decode: toHex },
  { name: "base64", encode: fromBase64, decode: toBase64 },
  {
    name: "base64url",
    encode: fromBase64,
    decode: (bytes) => toBase64(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", ""),
  },
  {
    name: "ucs2",
    encode: (text) => new Uint8Array(toCodes(text, new Uint16Array(text.length)).buffer),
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
