// WebAssembly's binary format: what the build needs to read of modules, and to write of modules and components.

/** @typedef {number | Uint8Array | Bytes[]} Bytes */

export const SECTION = {
  custom: 0,
  type: 1,
  import: 2,
  table: 4,
  memory: 5,
  start: 8,
  code: 10,
  data: 11,
  dataCount: 12,
};
export const KINDS = ["function", "table", "memory", "global"];
export const PAGE = 65_536;

/** @type {Record<number, string>} */
const VALUE_TYPES = { 0x7f: "i32", 0x7e: "i64", 0x7d: "f32", 0x7c: "f64" };

/**
 * @param {Bytes} bytes
 * @returns {Buffer<ArrayBuffer>}
 */
export function concat(bytes) {
  if (typeof bytes === "number") return Buffer.of(bytes);
  return Buffer.concat(Array.isArray(bytes) ? bytes.map(concat) : [bytes]);
}

/** @type {(value: number) => number[]} */
export const unsigned = (value) => (value < 128 ? [value] : [(value % 128) | 128, ...unsigned(value >>> 7)]);

/**
 * A number that is not negative, where the format expects a signed one.
 * @type {(value: number) => number[]}
 */
export const signed = (value) => (value < 64 ? [value] : [(value % 128) | 128, ...signed(value >>> 7)]);

/** @type {(items: Bytes[]) => Bytes} */
export const vector = (items) => [unsigned(items.length), items];

/** @param {Bytes} bytes */
export function sized(bytes) {
  const whole = concat(bytes);
  return [unsigned(whole.length), whole];
}

/** @type {(text: string) => Bytes} */
export const name = (text) => sized(Buffer.from(text));

export class Reader {
  #bytes;
  #at = 0;

  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  get isDone() {
    return this.#at >= this.#bytes.length;
  }

  byte() {
    return this.#bytes[this.#at++];
  }

  /** @returns {number} */
  unsigned() {
    const byte = this.byte();
    return byte < 128 ? byte : byte - 128 + this.unsigned() * 128;
  }

  sized() {
    const length = this.unsigned();
    return this.#bytes.subarray(this.#at, (this.#at += length));
  }

  /**
   * @template T
   * @param {() => T} item
   */
  vector(item) {
    return Array.from({ length: this.unsigned() }, item);
  }

  /** The least size of a table or a memory. */
  limits() {
    const [hasMaximum, minimum] = [this.byte(), this.unsigned()];
    if (hasMaximum) this.unsigned();
    return minimum;
  }
}

/** @typedef {{ module: string, name: string, kind: string, params: string[], results: string[] }} Import */

/** A core module, as its sections. */
export class Module {
  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.header = bytes.subarray(0, 8);
    /** @type {{ id: number, content: Buffer }[]} */
    this.sections = [];
    for (const reader = new Reader(bytes.subarray(8)); !reader.isDone;) {
      this.sections.push({ id: reader.byte(), content: reader.sized() });
    }
  }

  /** @param {number} id */
  read(id) {
    return new Reader(this.sections.find((section) => section.id === id)?.content ?? Buffer.of(0));
  }

  /** @returns {Import[]} */
  imports() {
    const [types, reader] = [this.read(SECTION.type), this.read(SECTION.import)];
    const valueTypes = () => types.vector(() => VALUE_TYPES[types.byte()]);
    const signatures = types.vector(() => (types.byte(), { params: valueTypes(), results: valueTypes() }));
    return reader.vector(() => {
      const found = { module: String(reader.sized()), name: String(reader.sized()), kind: KINDS[reader.byte()] };
      if (found.kind === "function") return { ...found, ...signatures[reader.unsigned()] };
      if (found.kind !== "memory") reader.byte();
      if (found.kind === "global") reader.byte();
      else reader.limits();
      return { ...found, params: [], results: [] };
    });
  }

  exportNames() {
    const reader = this.read(7);
    return new Set(reader.vector(() => [String(reader.sized()), reader.byte(), reader.unsigned()][0]));
  }

  /** @param {Record<number, Bytes | null>} [changes] A new content for a section, or `null` to leave it out. */
  encode(changes = {}) {
    const kept = this.sections.filter(({ id }) => changes[id] !== null);
    return concat([this.header, kept.map(({ id, content }) => [id, sized(changes[id] ?? content)])]);
  }
}
