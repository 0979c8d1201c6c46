// Where the component model's canonical ABI puts a WIT value. The build and the plugin both go by this.

/**
 * @typedef {{ kind: "bool" | "s8" | "u8" | "s16" | "u16" | "s32" | "u32" | "s64" | "u64" | "f32" | "f64" | "string" }
 *   | { kind: "list" | "option", of: Type }
 *   | { kind: "record" | "tuple", fields: [string, Type][] }
 *   | { kind: "variant" | "enum" | "result", cases: [string, Type | null][] }
 *   | { kind: "flags", names: string[] }
 *   | { kind: "own" | "borrow", resource: string }} Type
 */

/** @typedef {{ params: [string, Type][], result: Type | null }} Signature */

/**
 * @typedef {object} Layout
 * @property {number} size
 * @property {number} alignment
 * @property {number[]} offsets Of each field, or the one offset of a variant's payload.
 * @property {string[]} flat The WebAssembly types that carry it as a parameter.
 */

/** JavaScript sees the engine's memory as a buffer that starts at this address, since a buffer cannot start at 0. */
export const MEMORY_START = 8;

/** JavaScript and the glue pass values through a scratch area of the engine's memory. These are offsets into it. */
export const SCRATCH = {
  /** Up to 16 parameters of 8 bytes each. */
  params: 0,
  importResult: 128,
  exportResult: 384,
  /** The two functions that the glue calls, and their arguments. */
  onExport: 512,
  onRejection: 520,
  arguments: 528,
  /** For the calls that the engine makes itself. */
  systemResult: 560,
  /** The function that makes an error's `stack`. */
  formatStack: 600,
  size: 1024,
};

/** @type {Record<string, number>} */
const SIZES = { bool: 1, s8: 1, u8: 1, s16: 2, u16: 2, s64: 8, u64: 8, f64: 8 };
/** @type {Record<string, string>} */
const FLAT = { s64: "i64", u64: "i64", f32: "f32", f64: "f64" };

/**
 * No variant here has over 256 cases, and no set of flags has over 8.
 * @param {Type} type
 * @returns {Layout}
 */
export function layout(type) {
  if ("fields" in type) return inSequence(type.fields.map(([, field]) => layout(field)));
  if ("cases" in type) return overlaid(type.cases.flatMap(([, payload]) => (payload ? [layout(payload)] : [])));
  if (type.kind === "option") return overlaid([layout(type.of)]);
  if (type.kind === "list" || type.kind === "string")
    return { size: 8, alignment: 4, offsets: [], flat: ["i32", "i32"] };
  const size = type.kind === "flags" ? 1 : (SIZES[type.kind] ?? 4);
  return { size, alignment: size, offsets: [], flat: [FLAT[type.kind] ?? "i32"] };
}

/** @param {Layout[]} fields */
function inSequence(fields) {
  let end = 0;
  const offsets = fields.map(({ size, alignment }) => (end = alignUp(end, alignment) + size) - size);
  const alignment = Math.max(1, ...fields.map((field) => field.alignment));
  return { size: alignUp(end, alignment), alignment, offsets, flat: fields.flatMap((field) => field.flat) };
}

/** @param {Layout[]} payloads */
function overlaid(payloads) {
  const alignment = Math.max(1, ...payloads.map((payload) => payload.alignment));
  const size = alignUp(alignment + Math.max(0, ...payloads.map((payload) => payload.size)), alignment);
  /** @type {string[]} */
  const shared = [];
  for (const { flat } of payloads) flat.forEach((type, index) => (shared[index] = widest(type, shared[index] ?? type)));
  return { size, alignment, offsets: [alignment], flat: ["i32", ...shared] };
}

/**
 * @param {string} a
 * @param {string} b
 */
function widest(a, b) {
  if (a === b) return a;
  return a.endsWith("32") && b.endsWith("32") ? "i32" : "i64";
}

/**
 * @param {number} offset
 * @param {number} alignment
 */
export function alignUp(offset, alignment) {
  return Math.ceil(offset / alignment) * alignment;
}

/** @param {string} name In WIT's style, such as `max-attempts`. */
export function camelCase(name) {
  return name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
}
