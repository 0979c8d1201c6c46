// WIT's types in the component model's binary format.

import { name, signed, unsigned, vector } from "./binary.js";

/** @import { Signature, Type } from "../src/engine/layout.js" */
/** @import { Bytes } from "./binary.js" */

/** @type {Record<string, number>} */
const CODES = {
  bool: 0x7f,
  s8: 0x7e,
  u8: 0x7d,
  s16: 0x7c,
  u16: 0x7b,
  s32: 0x7a,
  u32: 0x79,
  s64: 0x78,
  u64: 0x77,
  f32: 0x76,
  f64: 0x75,
  string: 0x73,
  record: 0x72,
  variant: 0x71,
  list: 0x70,
  tuple: 0x6f,
  flags: 0x6e,
  enum: 0x6d,
  option: 0x6b,
  result: 0x6a,
  own: 0x69,
  borrow: 0x68,
  function: 0x40,
};

/** These may cross a component's boundary only under a name. Any name will do. */
const NAMED = new Set(["record", "variant", "enum", "flags"]);

/**
 * Where types are declared: a component, or the type of an interface. Each function gives a type's index.
 * @typedef {object} Scope
 * @property {(definition: Bytes) => number} define
 * @property {(index: number) => number} giveName
 * @property {(id: string) => number} resource
 */

/**
 * @param {Scope} scope
 * @param {Signature} signature
 */
export function defineFunction(scope, { params, result }) {
  const fields = vector(params.map(([label, type]) => [name(label), valueType(scope, type)]));
  return scope.define([CODES.function, fields, result ? [0, valueType(scope, result)] : [1, 0]]);
}

/** @type {WeakMap<Scope, Map<Type, number>>} */
const defined = new WeakMap();

/**
 * @param {Scope} scope
 * @param {Type} type
 * @returns {Bytes}
 */
function valueType(scope, type) {
  const indices = defined.get(scope) ?? new Map();
  defined.set(scope, indices);
  if (!indices.has(type)) {
    const content = parts(scope, type);
    if (content === undefined) return CODES[type.kind];
    const index = scope.define([CODES[type.kind], content]);
    indices.set(type, NAMED.has(type.kind) ? scope.giveName(index) : index);
  }
  return signed(indices.get(type));
}

/**
 * @param {Scope} scope
 * @param {Type} type
 * @returns {Bytes | undefined}
 */
function parts(scope, type) {
  const optional = (/** @type {Type | null} */ payload) => (payload ? [1, valueType(scope, payload)] : 0);
  switch (type.kind) {
    case "list":
    case "option":
      return valueType(scope, type.of);
    case "record":
      return vector(type.fields.map(([label, field]) => [name(label), valueType(scope, field)]));
    case "tuple":
      return vector(type.fields.map(([, field]) => valueType(scope, field)));
    case "variant":
      return vector(type.cases.map(([label, payload]) => [name(label), optional(payload), 0]));
    case "enum":
      return vector(type.cases.map(([label]) => name(label)));
    case "result":
      return type.cases.map(([, payload]) => optional(payload));
    case "flags":
      return vector(type.names.map(name));
    case "own":
    case "borrow":
      return unsigned(scope.resource(type.resource));
    default:
      return undefined;
  }
}
