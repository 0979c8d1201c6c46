// Moves WIT values between JavaScript and the engine's memory, where the node reads and writes them.
//
// A record is an object with camelCase keys, a variant is `{ tag, val }`, an enum is its case's name, an option
// is its value or `undefined`, flags are an object of booleans, and a 64-bit integer is a `BigInt`.

import { camelCase, layout, MEMORY_START } from "./layout.js";
import { native } from "./native.js";

/** @import { Type } from "./layout.js" */
/** @typedef {(offset: number) => any} Reader */
/** @typedef {(offset: number, value: any) => void} Writer */

const { memory, malloc, free } = native;
const view = new DataView(memory);
const bytes = new Uint8Array(memory);
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @type {Record<string, string>} */
const NUMBERS = {
  s8: "Int8",
  s16: "Int16",
  s32: "Int32",
  s64: "BigInt64",
  f32: "Float32",
  u8: "Uint8",
  u16: "Uint16",
  u32: "Uint32",
  u64: "BigUint64",
  f64: "Float64",
};

/**
 * The prototype of each kind of resource. An instance has a `handle`.
 * @type {Record<string, object>}
 */
export const resources = {};

/** @type {number[]} */
const lent = [];

/** Frees the strings and lists that writers have copied, once the node has read them. */
export function freeWritten() {
  while (lent.length > 0) free(/** @type {number} */ (lent.pop()));
}

/**
 * A reader frees the strings and lists that it reads.
 * @param {Type} type
 * @returns {Reader}
 */
export function reader(type) {
  const { offsets } = layout(type);
  switch (type.kind) {
    case "bool":
      return (at) => bytes[at] !== 0;
    case "string":
      return listReader((start, length) => decoder.decode(new Uint8Array(memory, start, length)));
    case "list": {
      if (type.of.kind === "u8") return listReader((start, length) => bytes.slice(start, start + length));
      const [read, { size }] = [reader(type.of), layout(type.of)];
      return listReader((start, length) => {
        const items = [];
        for (let index = 0; index < length; index++) items.push(read(start + index * size));
        return items;
      });
    }
    case "record":
    case "tuple": {
      const names = type.fields.map(([name], index) => (type.kind === "tuple" ? index : camelCase(name)));
      const readers = type.fields.map(([, field]) => reader(field));
      return (at) => {
        /** @type {any} */
        const value = type.kind === "tuple" ? [] : {};
        for (let index = 0; index < names.length; index++) value[names[index]] = readers[index](at + offsets[index]);
        return value;
      };
    }
    case "option": {
      const read = reader(type.of);
      return (at) => (bytes[at] ? read(at + offsets[0]) : undefined);
    }
    case "enum":
      return (at) => type.cases[bytes[at]][0];
    case "variant":
    case "result": {
      const readers = type.cases.map(([, payload]) => payload && reader(payload));
      return (at) => ({ tag: type.cases[bytes[at]][0], val: readers[bytes[at]]?.(at + offsets[0]) });
    }
    case "flags":
      return (at) => Object.fromEntries(type.names.map((name, bit) => [camelCase(name), (bytes[at] >> bit) % 2 === 1]));
    case "own":
    case "borrow":
      return (at) => ({ __proto__: resources[type.resource], handle: view.getUint32(at, true) });
    default: {
      const get = Reflect.get(view, `get${NUMBERS[type.kind]}`).bind(view);
      return (at) => get(at, true);
    }
  }
}

/**
 * @param {(start: number, length: number) => unknown} read
 * @returns {Reader}
 */
function listReader(read) {
  return (at) => {
    const address = view.getInt32(at, true);
    const value = read(Math.max(0, address - MEMORY_START), view.getUint32(at + 4, true));
    free(address);
    return value;
  };
}

/**
 * @param {Type} type
 * @param {boolean} [isParameter] Parameters are flat, with 8 bytes for each number in them.
 * @returns {Writer}
 */
export function writer(type, isParameter = false) {
  const { offsets } = layout(type);
  const payloadOffset = isParameter ? 8 : offsets[0];
  /** @type {Writer} */
  const writeSmall = isParameter ? (at, value) => view.setInt32(at, value, true) : (at, value) => (bytes[at] = value);
  switch (type.kind) {
    case "string":
    case "list":
      return listWriter(type.kind === "list" ? type.of : undefined, isParameter ? 8 : 4);
    case "record":
    case "tuple": {
      let slots = 0;
      const fields = type.fields.map(([name, field], index) => {
        const offset = isParameter ? slots * 8 : offsets[index];
        slots += layout(field).flat.length;
        return { name: type.kind === "tuple" ? index : camelCase(name), offset, write: writer(field, isParameter) };
      });
      return (at, value) => {
        for (let index = 0; index < fields.length; index++) {
          const field = fields[index];
          field.write(at + field.offset, value[field.name]);
        }
      };
    }
    case "option": {
      const write = writer(type.of, isParameter);
      return (at, value) => {
        writeSmall(at, value != null);
        if (value != null) write(at + payloadOffset, value);
      };
    }
    case "enum":
    case "variant":
    case "result": {
      const names = type.cases.map(([name]) => name);
      const writers = type.cases.map(([, payload]) => payload && writer(payload, isParameter));
      return (at, value) => {
        const index = names.indexOf(type.kind === "enum" ? value : value.tag);
        if (index < 0) throw new TypeError(`expected one of ${names.join(", ")}`);
        writeSmall(at, index);
        writers[index]?.(at + payloadOffset, value.val);
      };
    }
    case "flags": {
      const names = type.names.map(camelCase);
      return (at, value) =>
        writeSmall(
          at,
          names.reduce((bits, name, bit) => (value[name] ? bits | (1 << bit) : bits), 0),
        );
    }
    case "own":
    case "borrow":
      return (at, { handle }) => {
        if (handle === undefined) throw new TypeError("the resource has been closed");
        view.setUint32(at, handle, true);
      };
    case "bool":
      return (at, value) => writeSmall(at, Boolean(value));
    case "s64":
    case "u64":
      return (at, value) => view.setBigInt64(at, BigInt(value), true);
    default: {
      if (isParameter && !type.kind.startsWith("f")) return writeSmall;
      const set = Reflect.get(view, `set${NUMBERS[type.kind]}`).bind(view);
      return (at, value) => set(at, value, true);
    }
  }
}

/**
 * @param {Type | undefined} element A string has none.
 * @param {number} lengthOffset
 * @returns {Writer}
 */
function listWriter(element, lengthOffset) {
  const write = element && element.kind !== "u8" ? writer(element) : undefined;
  const size = element ? layout(element).size : 1;
  return (at, value) => {
    const items = element ? value : encoder.encode(value);
    const { length } = items;
    const address = malloc((length * size) | 0);
    if (address <= 0) throw new RangeError("out of memory");
    lent.push(address);
    const start = address - MEMORY_START;
    if (write) for (let index = 0; index < length; index++) write(start + index * size, items[index]);
    else bytes.set(items, start);
    view.setUint32(at, address, true);
    view.setUint32(at + lengthOffset, length, true);
  };
}
