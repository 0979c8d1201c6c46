import { Buffer } from "../internal/buffer-class.js";

/** @typedef {AsyncIterable<any>} Source */

/** @param {Source} source */
export async function buffer(source) {
  const chunks = [];
  for await (const chunk of source) chunks.push(Buffer.from(chunk));
  return Buffer.concat(chunks);
}

/** @param {Source} source */
export const arrayBuffer = async (source) => new Uint8Array(await buffer(source)).buffer;
/** @param {Source} source */
export const blob = async (source) => new Blob([await arrayBuffer(source)]);
/** @param {Source} source */
export const text = async (source) => new TextDecoder().decode(await buffer(source));
/** @param {Source} source */
export const json = async (source) => JSON.parse(await text(source));

export default { buffer, arrayBuffer, blob, text, json };
