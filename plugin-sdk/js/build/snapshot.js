// Rewrites modules so that they start from saved memory.

import { PAGE, SECTION, signed, sized, unsigned, vector } from "./binary.js";

/** @import { Module } from "./binary.js" */

const CHUNK = 4096;
const ZEROS = Buffer.alloc(CHUNK);
const [MEMORY_FILL, DROP, END, I32_CONST] = [Buffer.of(0xfc, 0x0b, 0x00), 0x1a, 0x0b, 0x41];

/**
 * @param {Module} engine
 * @param {Buffer} memory
 */
export function withMemory(engine, memory) {
  /** @type {{ start: number, end: number }[]} */
  const spans = [];
  for (let start = 0; start < memory.length; start += CHUNK) {
    if (ZEROS.equals(memory.subarray(start, start + CHUNK))) continue;
    const last = spans.at(-1);
    if (last?.end === start) last.end += CHUNK;
    else spans.push({ start, end: start + CHUNK });
  }
  return engine.encode({
    [SECTION.memory]: vector([[0, unsigned(memory.length / PAGE)]]),
    [SECTION.data]: vector(
      spans.map(({ start, end }) => [0, I32_CONST, signed(start), END, sized(memory.subarray(start, end))]),
    ),
    [SECTION.dataCount]: null,
  });
}

/**
 * The saved memory has an extension's variables, so the extension must not set them again.
 * @param {Module} extension
 */
export function withoutData(extension) {
  const importCount = extension.imports().filter(({ kind }) => kind === "function").length;
  const code = extension.read(SECTION.code);
  const bodies = code.vector(() => Buffer.from(code.sized()));
  // Its start function sets globals, which is still needed, and ends by zeroing variables with `memory.fill`.
  const fill = bodies[extension.read(SECTION.start).unsigned() - importCount].subarray(-4, -1);
  if (!fill.equals(MEMORY_FILL)) throw new Error("this is not the version of quickjs-wasi that the SDK is made for");
  fill.fill(DROP);
  return extension.encode({
    [SECTION.code]: vector(bodies.map(sized)),
    [SECTION.data]: null,
    [SECTION.dataCount]: null,
  });
}
