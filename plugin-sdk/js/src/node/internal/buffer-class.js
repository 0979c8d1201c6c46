// npm's `buffer`, with the engine's own routines in place of its loops, and what Node has gained since.

import npm from "buffer/index.js";

import { ENCODINGS, encodingNamed, findEncoding } from "./encodings.js";
import { checkInteger, invalidType } from "./errors.js";

/** @type {any} */
const Base = npm.Buffer;
export const kMaxLength = 2 ** 31 - 1;
const { from, byteLength } = Base;
const Bytes = Uint8Array.prototype;

/** @param {Uint8Array} bytes Becomes the Buffer, so nothing else may hold it. */
const adopt = (bytes) => Object.setPrototypeOf(bytes, Base.prototype);

/**
 * A Buffer on the same memory. The inherited `subarray` would go through the slow `Buffer` constructor.
 * @param {Uint8Array} bytes
 * @param {number} [start]
 * @param {number} [end]
 */
function view(bytes, start, end) {
  return adopt(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length).subarray(start, end));
}

/**
 * How many of the encoded bytes fit in `room` without cutting a character in two.
 * @param {Uint8Array} bytes
 * @param {number} room
 * @param {string} encoding
 */
function fitting(bytes, room, encoding) {
  if (bytes.length <= room) return bytes.length;
  if (encoding === "ucs2") return room & ~1;
  if (encoding === "utf8") while (room > 0 && (bytes[room] & 0xc0) === 0x80) room--;
  return room;
}

Object.assign(Base, {
  /** @type {(value: any, encodingOrOffset?: any, length?: number) => Buffer} */
  from(value, encodingOrOffset, length) {
    if (typeof value === "string") {
      return adopt(encodingNamed(typeof encodingOrOffset === "string" && encodingOrOffset).encode(value));
    }
    if (value instanceof Uint8Array || Array.isArray(value)) return adopt(new Uint8Array(value));
    if (value === null || typeof value !== "object") {
      throw invalidType("value", "of type string or an instance of Buffer, ArrayBuffer, or Array", value);
    }
    return from(value, encodingOrOffset, length);
  },
  /** @type {(value: any, encoding?: string) => number} */
  byteLength(value, encoding) {
    return typeof value === "string"
      ? (findEncoding(encoding) ?? ENCODINGS[0]).encode(value).length
      : byteLength(value);
  },
  /** @param {unknown} name */
  isEncoding: (name) => typeof name === "string" && findEncoding(name) !== undefined,
  /** @param {number} size */
  allocUnsafe: (size) =>
    adopt(new Uint8Array(checkInteger("size", size === +size ? Math.trunc(size) : size, 0, kMaxLength))),
  /** @type {(array: Uint8Array, offset?: number, length?: number) => Buffer} */
  copyBytesFrom(array, offset = 0, length = Infinity) {
    const part = array.subarray(offset, offset + length);
    return adopt(new Uint8Array(part.buffer, part.byteOffset, part.byteLength).slice());
  },
});

/**
 * @this {Uint8Array}
 * @param {number} [start]
 * @param {number} [end]
 */
function subarray(start, end) {
  return view(this, start, end);
}

/**
 * @this {Uint8Array}
 * @param {string} [encoding]
 */
function toString(encoding, start = 0, end = this.length) {
  const first = Math.min(Math.max(Math.trunc(start) || 0, 0), this.length);
  const last = Math.min(Math.max(Math.trunc(end) || 0, first), this.length);
  return encodingNamed(encoding).decode(new Uint8Array(this.buffer, this.byteOffset + first, last - first));
}

/**
 * @this {Uint8Array}
 * @param {string} text
 * @param {any} [offset]
 * @param {any} [length]
 * @param {string} [encoding]
 */
function write(text, offset, length, encoding) {
  if (typeof text !== "string") throw invalidType("string", "of type string", text);
  if (typeof offset === "string") [encoding, offset, length] = [offset, 0, undefined];
  if (typeof length === "string") [encoding, length] = [length, undefined];
  const start = checkInteger("offset", offset ?? 0, 0, this.length);
  const { name, encode } = encodingNamed(encoding);
  const bytes = encode(text);
  const count = fitting(bytes, Math.min(length ?? Infinity, this.length - start), name);
  this.set(count === bytes.length ? bytes : bytes.subarray(0, count), start);
  return count;
}

/**
 * @this {Uint8Array}
 * @param {any} value
 * @param {any[]} rest A start, an end and an encoding, each of which may be left out.
 */
function fill(value, ...rest) {
  const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
  const [start, end] = [
    checkInteger("offset", rest[0] ?? 0, 0, kMaxLength),
    checkInteger("end", rest[1] ?? this.length, 0, this.length),
  ];
  const pattern = typeof value === "string" ? encodingNamed(encoding).encode(value) : value;
  if (!(pattern instanceof Uint8Array) || pattern.length < 2)
    return Bytes.fill.call(this, pattern?.[0] ?? pattern, start, end);
  if (start < end) this.set(pattern.subarray(0, end - start), start);
  for (let filled = pattern.length; start + filled < end; filled *= 2)
    this.copyWithin(start + filled, start, end - filled);
  return this;
}

/** @type {(this: Uint8Array, other: unknown) => boolean} The engine compares strings far faster than a loop compares bytes. */
function equals(other) {
  if (!(other instanceof Uint8Array)) throw invalidType("otherBuffer", "an instance of Buffer or Uint8Array", other);
  return this.length === other.length && this.toBase64() === other.toBase64();
}

/**
 * @param {1 | -1} step Forwards or backwards.
 * @returns {(this: Uint8Array, value: any, offset?: any, encoding?: string) => number}
 */
function searching(step) {
  const findByte = step > 0 ? Bytes.indexOf : Bytes.lastIndexOf;
  return function (value, offset, encoding) {
    if (typeof offset === "string") [encoding, offset] = [offset, undefined];
    const wanted =
      typeof value === "string"
        ? encodingNamed(encoding).encode(value)
        : typeof value === "number"
          ? [value & 0xff]
          : value;
    if (typeof wanted?.length !== "number")
      throw invalidType("value", "one of type number or string or an instance of Buffer", value);
    let at = Number.isNaN(+offset)
      ? step > 0
        ? 0
        : this.length
      : Math.trunc(offset < 0 ? this.length + offset : offset);
    if (wanted.length === 0) return Math.min(Math.max(at, 0), this.length);
    for (at = step > 0 ? Math.max(at, 0) : at; at >= 0 && (at = findByte.call(this, wanted[0], at)) >= 0; at += step) {
      let matched = 1;
      while (matched < wanted.length && this[at + matched] === wanted[matched]) matched++;
      if (matched === wanted.length) return at;
    }
    return -1;
  };
}

Object.assign(Base.prototype, { subarray, slice: subarray, toString, toLocaleString: toString, write, fill, equals });
Object.assign(Base.prototype, { indexOf: searching(1), lastIndexOf: searching(-1) });
for (const name of Object.keys(Base.prototype)) {
  if (name.includes("UInt")) Base.prototype[name.replace("UInt", "Uint")] = Base.prototype[name];
}
// Node does not document these, but database drivers call them.
for (const { name } of ENCODINGS) {
  /** @type {(this: Uint8Array, start?: number, end?: number) => string} */
  Base.prototype[`${name}Slice`] = function (start, end) {
    return toString.call(this, name, start, end);
  };
  /** @type {(this: Uint8Array, text: string, offset?: number, length?: number) => number} */
  Base.prototype[`${name}Write`] = function (text, offset, length) {
    return write.call(this, text, offset, length, name);
  };
}

/** @type {BufferConstructor} */
export const Buffer = Base;
