// Plans how the engine, its extensions and the glue are instantiated. The build and the node both follow the plan.

import { readFileSync } from "node:fs";

import { alignUp, SCRATCH } from "../src/engine/layout.js";
import { Module, PAGE, Reader, SECTION, unsigned, vector } from "./binary.js";
import { allocatorModule, forwardModule, glueModule, NATIVES } from "./glue.js";

/** @import { Signature } from "../src/engine/layout.js" */
/** @import { Import } from "./binary.js" */
/** @import { Callee } from "./glue.js" */

/**
 * @typedef {object} Unit
 * @property {string} name
 * @property {Module} module
 * @property {(Import & { from: string, as: string })[]} imports `from` is an earlier unit, or "node".
 */

/** @typedef {ReturnType<typeof link>} Plan */

/** The one function of the engine whose address an extension takes. */
const MEMSET = {
  module: "GOT.func",
  name: "memset",
  kind: "function",
  params: ["i32", "i32", "i32"],
  results: ["i32"],
};

/** @param {string} file */
const load = (file) => new Module(readFileSync(new URL(import.meta.resolve(`quickjs-wasi/${file}`))));

/**
 * @param {string[]} extensions Shared libraries of quickjs-wasi, such as "url".
 * @param {Map<string, Signature>} imports
 * @param {Map<string, Signature>} exports
 */
export function link(extensions, imports, exports) {
  const engine = load("quickjs.wasm");
  const engineExports = engine.exportNames();
  const [memory, table] = [engine.read(SECTION.memory), engine.read(SECTION.table)];
  // The engine's allocator takes only the pages that it adds itself, so those added here are free to use.
  const scratch = memory.vector(() => memory.limits())[0] * PAGE;
  const firstSlot = table.vector(() => (table.byte(), table.limits()))[0];
  const rejectionSlot = firstSlot + NATIVES.length + imports.size;
  const stackTraceSlot = rejectionSlot + 1;
  const memsetSlot = stackTraceSlot + 1;
  let [nextAddress, nextSlot] = [scratch + SCRATCH.size, memsetSlot + 1];

  /** @type {Callee[]} */
  const forwarded = [];
  /** @type {Map<string, { value: number, isMutable: boolean }>} */
  const globals = new Map();
  /** @param {Callee} callee */
  const forward = (callee) => ({ ...callee, from: "forward", as: String(forwarded.push(callee) - 1) });

  /** @type {Unit[]} */
  const units = [{ name: "engine", module: engine, imports: engine.imports().map(forward) }];
  for (const name of extensions) {
    const module = load(`${name}.so`);
    const ownExports = module.exportNames();
    const needs = sharedLibraryNeeds(module);
    /** @type {Record<string, number>} */
    const addresses = { __memory_base: alignUp(nextAddress, 16), __table_base: nextSlot, memset: memsetSlot };
    [nextAddress, nextSlot] = [addresses.__memory_base + needs.bytes, nextSlot + needs.slots];
    const resolved = module.imports().map((wanted) => {
      if (wanted.module === "env" && engineExports.has(wanted.name))
        return { ...wanted, from: "engine", as: wanted.name };
      if (wanted.kind === "function")
        return forward({ ...wanted, from: ownExports.has(wanted.name) ? name : undefined });
      // The extensions also ask for a few addresses that only their unused code needs.
      globals.set(`${name}.${wanted.name}`, { value: addresses[wanted.name] ?? 0, isMutable: wanted.module !== "env" });
      return { ...wanted, from: "forward", as: `${name}.${wanted.name}` };
    });
    units.push({ name, module, imports: resolved });
  }

  const pointedAt = [{ ...MEMSET, from: "engine" }];
  units[0].module = new Module(engine.encode({ [SECTION.table]: vector([[0x70, 0, unsigned(nextSlot)]]) }));
  units.unshift(generated("forward", forwardModule(forwarded, globals)));
  units.push(generated("allocator", allocatorModule()));
  units.push(generated("glue", glueModule({ scratch, firstSlot, imports, exports, forwarded, pointedAt })));
  return {
    units,
    extensions,
    imports,
    exports,
    scratch,
    firstSlot,
    rejectionSlot,
    stackTraceSlot,
    pages: Math.ceil(nextAddress / PAGE),
  };
}

/**
 * @param {string} name
 * @param {Buffer} bytes
 * @returns {Unit}
 */
function generated(name, bytes) {
  const module = new Module(bytes);
  return {
    name,
    module,
    imports: module.imports().map((wanted) => ({ ...wanted, from: wanted.module, as: wanted.name })),
  };
}

/**
 * Reads the `dylink.0` section, with which every shared library starts.
 * @param {Module} module
 */
function sharedLibraryNeeds(module) {
  const section = module.read(SECTION.custom);
  section.sized();
  section.byte();
  const sizes = new Reader(section.sized());
  const [bytes, , slots] = [sizes.unsigned(), sizes.unsigned(), sizes.unsigned()];
  return { bytes, slots };
}
