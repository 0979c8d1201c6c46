// Bytes, in the several forms that the web's APIs take.

/** @type {(value: unknown) => value is ArrayBuffer | ArrayBufferView} */
export const isBytes = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);

/**
 * A view of the same memory.
 * @param {unknown} source
 */
export function toBytes(source) {
  if (!isBytes(source)) throw new TypeError(`expected an ArrayBuffer or a view of one, not ${typeof source}`);
  return source instanceof ArrayBuffer
    ? new Uint8Array(source)
    : new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
}

/** @param {Uint8Array[]} parts */
export function joinBytes(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  parts.reduce((offset, part) => (whole.set(part, offset), offset + part.length), 0);
  return whole;
}
