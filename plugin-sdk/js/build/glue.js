// The three small modules that the build writes for each plugin.

import { readFileSync } from "node:fs";

import loadWabt from "wabt";

import { layout, SCRATCH } from "../src/engine/layout.js";

/** @import { Signature } from "../src/engine/layout.js" */
/** @import { Import } from "./binary.js" */

/** A function that one module imports, and `from` exports. Without `from`, the glue defines it or nothing does. */
/** @typedef {Import & { from?: string }} Callee */

const wabt = await loadWabt();
const TEMPLATE = readFileSync(new URL("glue.wat", import.meta.url), "utf8");
const MAX_FLAT_PARAMS = 16;

/** The engine's stack is the first MiB of its memory. Recursion past this much of it throws a `RangeError`. */
export const STACK_LIMIT = 900 << 10;
const SPARE_STACK = 64 << 10;

export const NATIVES = ["malloc", "free", "runMicrotasks", "runMicrotask", "promiseState", "promiseResult"];

/** @param {string[]} fields */
function assemble(fields) {
  return Buffer.from(wabt.parseWat("glue.wat", `(module ${fields.join("\n")})`).toBinary({}).buffer);
}

/** @param {{ params: string[], results: string[] }} type */
const typeText = ({ params, results }) => `(param ${params.join(" ")}) (result ${results.join(" ")})`;

/** WebAssembly's text format allows no brackets in a name. */
const label = (/** @type {string} */ id) => `$${id.replace(/[[\]]/g, "|")}`;

/**
 * A module cannot import from one that is instantiated later. So it imports from this one,
 * which calls through a table that the glue fills. This one also tells each extension its addresses.
 * @param {Callee[]} forwarded
 * @param {Map<string, { value: number, isMutable: boolean }>} globals
 */
export function forwardModule(forwarded, globals) {
  return assemble([
    `(table (export "table") ${forwarded.length} ${forwarded.length} funcref)`,
    ...forwarded.map((callee, slot) => {
      const values = callee.params.map((_, index) => `(local.get ${index})`).join(" ");
      return `(func (export "${slot}") ${typeText(callee)} (call_indirect ${typeText(callee)} ${values} (i32.const ${slot})))`;
    }),
    ...[...globals].map(([name, { value, isMutable }]) => {
      return `(global (export "${name}") ${isMutable ? "(mut i32)" : "i32"} (i32.const ${value}))`;
    }),
  ]);
}

/** The node calls this for the strings and lists that it gives. `realloc` aligns well enough for any of them. */
export function allocatorModule() {
  return assemble([
    `(import "engine" "realloc" (func $realloc (param i32 i32) (result i32)))`,
    `(func (export "realloc") (param $old i32) (param i32 i32) (param $size i32) (result i32) (local $new i32)
      (if (i32.eqz (local.tee $new (call $realloc (local.get $old) (local.get $size)))) (then (unreachable)))
      (local.get $new))`,
  ]);
}

/**
 * @param {object} plan
 * @param {number} plan.scratch
 * @param {number} plan.firstSlot Of the engine's table. From here it gets `NATIVES`, the imports, the glue's two callbacks and `pointedAt`.
 * @param {Map<string, Signature>} plan.imports
 * @param {Map<string, Signature>} plan.exports
 * @param {Callee[]} plan.forwarded
 * @param {Callee[]} plan.pointedAt The engine's functions whose addresses extensions take.
 */
export function glueModule({ scratch, firstSlot, imports, exports, forwarded, pointedAt }) {
  const thunks = [...imports].map(([id, signature]) => importThunk(id, signature, scratch));
  const calleeLabel = (/** @type {Callee} */ { from, name }) => (from ? `$${from}.${name}` : `$${name}`);
  const borrowed = [...forwarded, ...pointedAt].filter(({ from }) => from);
  const importText = [
    ...thunks.map((thunk) => thunk.import),
    ...borrowed.map(
      (callee) => `(import "${callee.from}" "${callee.name}" (func ${calleeLabel(callee)} ${typeText(callee)}))`,
    ),
  ].join("\n");
  const slots = [...NATIVES, ...imports.keys()].map((id) => label(`native.${id}`));
  return assemble([
    TEMPLATE.replace(/^;;.*/gm, "").replace(/{{(\w+)}}/g, (_, name) => {
      const values = { imports: importText, stackLimit: STACK_LIMIT, spareStackLimit: STACK_LIMIT + SPARE_STACK };
      return Reflect.get(values, name) ?? scratch + Reflect.get(SCRATCH, name);
    }),
    ...thunks.map((thunk) => thunk.function),
    ...[...exports].map(([name, signature], index) => exportThunk(name, signature, index, scratch)),
    `(elem (table $functions) (i32.const ${firstSlot}) func ${slots.join(" ")} $track_rejection $prepare_stack_trace ${pointedAt.map(calleeLabel).join(" ")})`,
    ...forwarded.map((callee, slot) => {
      const isDefined = callee.from || TEMPLATE.includes(`(func $${callee.name} `);
      return isDefined ? `(elem (table $forwarded) (i32.const ${slot}) func ${calleeLabel(callee)})` : "";
    }),
  ]);
}

/**
 * @param {string} id
 * @param {Signature} signature
 * @param {number} scratch
 */
function importThunk(id, signature, scratch) {
  const params = layout({ kind: "tuple", fields: signature.params }).flat;
  if (params.length > MAX_FLAT_PARAMS) throw new Error(`${id} has more parameters than the glue can pass`);
  const flatResult = signature.result ? layout(signature.result).flat : [];
  const resultAt = `(i32.const ${scratch + SCRATCH.importResult})`;
  const values = params.map((type, index) => `(${type}.load (i32.const ${scratch + SCRATCH.params + index * 8}))`);
  // The node returns one number as it is, and writes a larger result to an address that it is given.
  const isDirect = flatResult.length < 2;
  const type = isDirect ? { params, results: flatResult } : { params: [...params, "i32"], results: [] };
  const call = `(call ${label(id)} ${values.join(" ")} ${isDirect ? "" : resultAt})`;
  const body = type.results.length > 0 ? `(${type.results[0]}.store ${resultAt} ${call})` : call;
  return {
    import: `(import "node" "${id}" (func ${label(id)} ${typeText(type)}))`,
    function: `(func ${label(`native.${id}`)} (type $native) ${body} (global.get $undefined))`,
  };
}

/**
 * @param {string} name
 * @param {Signature} signature
 * @param {number} index
 * @param {number} scratch
 */
function exportThunk(name, signature, index, scratch) {
  const params = layout({ kind: "tuple", fields: signature.params }).flat;
  const stores = params.map(
    (_, at) => `(i32.store (i32.const ${scratch + SCRATCH.params + at * 4}) (local.get ${at}))`,
  );
  return `(func (export "${name}") ${typeText({ params, results: ["i32"] })} ${stores.join(" ")} (call $export (i64.const ${index})))`;
}
