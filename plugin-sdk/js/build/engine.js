// Runs the engine inside Node.js, so that the build can save its memory with the plugin's code loaded.

import { randomFillSync } from "node:crypto";
import { versions } from "node:process";
import { setFlagsFromString } from "node:v8";

import { MEMORY_START, SCRATCH } from "../src/engine/layout.js";
import { concat, name as sizedName, PAGE, SECTION, sized } from "./binary.js";
import { NATIVES, STACK_LIMIT } from "./glue.js";

/** @import { Plan } from "./link.js" */

// An extension needs a feature of WebAssembly that Node.js 20 has behind a flag.
if (versions.node.startsWith("20.")) setFlagsFromString("--experimental-wasm-extended-const");

/** The engine's stack is the first MiB of its memory. */
const STACK_END = 1 << 20;
/** No collection runs until the heap has grown by this much, since one would copy every page of a new instance. */
const FIRST_COLLECTION = 4 << 20;
const EXCEPTION = 6n << 32n;
const UNDEFINED = 3n << 32n;
/** Flags of QuickJS's API. */
const [BYTECODE, STRIP_SOURCE, COMPILE_ONLY] = [1, 16, 32];

export class Engine {
  /**
   * The interfaces of the node that have been called.
   * @type {Set<string>}
   */
  called = new Set();
  /** @type {any} The C functions of quickjs-wasi. */
  #api;
  #context = 0;
  #runtime = 0;
  #scratch;
  #rejectionSlot;
  /** The object that src/engine/native.js describes. */
  #native;

  /** @param {Plan} plan */
  constructor(plan) {
    this.#scratch = plan.scratch;
    /** @type {Record<string, any>} */
    const instances = { node: {} };
    for (const id of plan.imports.keys())
      instances.node[id] = (/** @type {any[]} */ ...values) => this.#answer(id, values);
    for (const { name, module, imports } of plan.units) {
      /** @type {WebAssembly.Imports} */
      const given = {};
      for (const wanted of imports) (given[wanted.module] ??= {})[wanted.name] = instances[wanted.from][wanted.as];
      instances[name] = new WebAssembly.Instance(new WebAssembly.Module(module.encode()), given).exports;
      if (name === "engine") instances.engine.memory.grow(plan.pages - plan.scratch / PAGE);
    }

    const api = (this.#api = instances.engine);
    api._initialize();
    api.qjs_init();
    [this.#context, this.#runtime] = [api.qjs_get_context_ptr(), api.qjs_get_runtime_ptr()];
    api.JS_SetMaxStackSize(this.#runtime, STACK_LIMIT);
    for (const name of plan.extensions) {
      instances[name].__wasm_apply_data_relocs();
      const failed = instances[name][`qjs_ext_${name.replace("-", "_")}_init`](this.#context, this.#runtime);
      if (failed) throw new Error(`the engine's extension ${name} did not start`);
    }
    this.#native = this.#defineNative(plan);
    this.#rejectionSlot = plan.rejectionSlot;
  }

  /**
   * Gives bytecode for another engine to `start`, so that the saved memory has none of the parser's garbage.
   * It is without the functions' source text, which would be over half of a plugin's size.
   * @param {string} code
   */
  compile(code) {
    const lengthAt = this.#scratch + SCRATCH.arguments;
    const script = this.#evaluate(code, "bundle.js", COMPILE_ONLY);
    const start = this.#api.JS_WriteObject(this.#context, lengthAt, script, BYTECODE | STRIP_SOURCE);
    if (start === 0) this.#check(EXCEPTION);
    return this.#memory.subarray(start, start + this.#memory.readUInt32LE(lengthAt));
  }

  /**
   * Runs the bundle, which loads the SDK but not yet the plugin.
   * @param {Buffer} bytecode
   * @param {{ files: string[], table: Buffer }} origins
   */
  start(bytecode, { files, table }) {
    const [api, context] = [this.#api, this.#context];
    this.#set(this.#native, "files", this.#evaluate(JSON.stringify(files), "files.js"));
    this.#set(
      this.#native,
      "origins",
      this.#withBytes(table, (start, length) => api.JS_NewArrayBufferCopy(context, start, length)),
    );
    const script = this.#check(
      this.#withBytes(bytecode, (start, length) => api.JS_ReadObject(context, start, length, BYTECODE)),
    );
    this.#check(api.JS_EvalFunction(context, script));
    for (const name of /** @type {const} */ (["onExport", "onRejection", "formatStack"])) {
      this.#memory.writeBigInt64LE(this.#get(this.#native, name), this.#scratch + SCRATCH[name]);
    }
    this.#api.JS_SetHostPromiseRejectionTracker(this.#runtime, this.#rejectionSlot, 0);
  }

  /**
   * Calls a function of the SDK's `native.build`. Both its argument and its result travel as JSON.
   * @param {string} name
   * @param {unknown} [argument]
   */
  ask(name, argument = null) {
    const call = this.#evaluate(
      `(native) => JSON.stringify(native.build.${name}(${JSON.stringify(argument)}) ?? null)`,
      "ask.js",
    );
    const at = this.#scratch + SCRATCH.arguments;
    this.#memory.writeBigInt64LE(this.#native, at);
    return JSON.parse(this.#text(this.#check(this.#api.JS_Call(this.#context, call, UNDEFINED, 1, at))));
  }

  /**
   * The custom section from which the node learns to read the stack in this engine's memory.
   * @param {{ files: string[], table: Buffer }} origins
   */
  interpreterSection({ files, table }) {
    const buffer = this.#get(this.#native, "origins");
    const address = this.#api.JS_GetArrayBuffer(this.#context, this.#scratch + SCRATCH.arguments, buffer);
    const layout = { "quickjs-ng-0.18": { runtime: this.#runtime, origins: [address, table.length], files } };
    return concat([SECTION.custom, sized([sizedName("thallo:interpreter"), Buffer.from(JSON.stringify(layout))])]);
  }

  /** A copy of the memory, for instances to start from. */
  save() {
    this.#api.JS_RunGC(this.#runtime);
    this.#api.JS_SetGCThreshold(
      this.#runtime,
      Math.floor(Number(this.#api.qjs_get_allocated_size()) * 1.5) + FIRST_COLLECTION,
    );
    return Buffer.from(this.#memory).fill(0, 0, STACK_END);
  }

  /** @param {Buffer} saved */
  restore(saved) {
    this.#memory.fill(0).set(saved);
  }

  get #memory() {
    return Buffer.from(this.#api.memory.buffer);
  }

  /**
   * Stands in for the node. The time and random bytes are real, and any other answer is empty.
   * @param {string} id
   * @param {any[]} values
   */
  #answer(id, values) {
    this.called.add(id.split("@")[0]);
    const resultAt = this.#scratch + SCRATCH.importResult;
    if (values.at(-1) === resultAt) this.#memory.fill(0, resultAt, this.#scratch + SCRATCH.exportResult);
    if (id.startsWith("wasi:clocks/wall-clock")) {
      this.#memory.writeBigInt64LE(BigInt(Math.floor(Date.now() / 1000)), values[0]);
      this.#memory.writeInt32LE((Date.now() % 1000) * 1e6, values[0] + 8);
    } else if (id.startsWith("wasi:random")) {
      const length = Number(values[0]);
      const start = this.#api.malloc(length);
      randomFillSync(this.#memory, start, length);
      this.#memory.writeInt32LE(start, values[1]);
      this.#memory.writeInt32LE(length, values[1] + 4);
    }
    return /#(now|now-ms|monotonic-ns)$/.test(id) ? process.hrtime.bigint() : 0;
  }

  /** @param {Plan} plan */
  #defineNative(plan) {
    const [api, context] = [this.#api, this.#context];
    const native = this.#evaluate(
      `globalThis.thalloNative = { scratch: ${plan.scratch - MEMORY_START}, imports: {} }`,
      "native.js",
    );
    const imports = this.#get(native, "imports");
    [...NATIVES, ...plan.imports.keys()].forEach((name, index) => {
      const value = this.#withBytes(name, (text) =>
        api.JS_NewCFunction2(context, plan.firstSlot + index, text, 1, 0, 0),
      );
      this.#set(index < NATIVES.length ? native : imports, name, value);
    });
    // It is as long as a buffer can be, so it never has to grow with the memory.
    this.#set(native, "memory", this.#check(api.JS_NewArrayBuffer(context, MEMORY_START, 2 ** 31 - 1, 0, 0, 0, 0)));
    this.#set(native, "prepareStackTrace", this.#callableObject(plan.stackTraceSlot));
    return native;
  }

  /**
   * An object of a new class, whose `call` is the function in that slot of the engine's table.
   * @param {number} slot
   */
  #callableObject(slot) {
    const [api, runtime] = [this.#api, this.#runtime];
    const classId = this.#withBytes(Buffer.alloc(4), (address) => api.JS_NewClassID(runtime, address));
    this.#withBytes("Function", (className) => {
      // A `JSClassDef`: its name, two callbacks for the collector, `call`, and exotic methods.
      const definition = Buffer.from(Uint32Array.of(className, 0, 0, slot, 0).buffer);
      this.#withBytes(definition, (address) => api.JS_NewClass(runtime, classId, address));
    });
    return this.#check(api.JS_NewObjectProtoClass(this.#context, api.JS_GetFunctionProto(this.#context), classId));
  }

  /**
   * @param {string} code
   * @param {string} file
   * @returns {bigint}
   */
  #evaluate(code, file, flags = 0) {
    const run = (/** @type {number} */ name) =>
      this.#withBytes(code, (text, length) => this.#api.JS_Eval(this.#context, text, length, name, flags));
    return this.#check(this.#withBytes(file, run));
  }

  /** @type {(object: bigint, name: string) => bigint} */
  #get = (object, name) => this.#withBytes(name, (text) => this.#api.JS_GetPropertyStr(this.#context, object, text));

  /** @type {(object: bigint, name: string, value: bigint) => void} */
  #set = (object, name, value) =>
    this.#withBytes(name, (text) => this.#api.JS_SetPropertyStr(this.#context, object, text, value));

  /** @param {bigint} value */
  #check(value) {
    if (value !== EXCEPTION) return value;
    const error = this.#api.JS_GetException(this.#context);
    const [message, stack] = [this.#text(error), this.#text(this.#get(error, "stack"))];
    throw new Error(`the engine cannot load the bundle: ${stack.startsWith(message) ? stack : `${message}\n${stack}`}`);
  }

  /** @param {bigint} value */
  #text(value) {
    const start = this.#api.JS_ToCStringLen2(this.#context, 0, value, 0);
    return this.#memory.toString("utf8", start, this.#memory.indexOf(0, start));
  }

  /**
   * Lends the engine a copy, which ends with a zero as C's strings do.
   * @template T
   * @param {string | Buffer} content
   * @param {(address: number, length: number) => T} use
   */
  #withBytes(content, use) {
    const bytes = Buffer.concat([Buffer.from(content), Buffer.of(0)]);
    const address = this.#api.malloc(bytes.length);
    this.#memory.set(bytes, address);
    const result = use(address, bytes.length - 1);
    // Pages of zeros take no room in the plugin's file.
    this.#memory.fill(0, address, address + bytes.length);
    this.#api.free(address);
    return result;
  }
}
