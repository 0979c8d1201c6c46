// Standard output and standard error. Each line becomes an entry in the job's log.

import { host } from "../../host.js";
import { onJobEnd } from "../../loop.js";

/** @param {"info" | "warn"} level */
function lineWriter(level) {
  const decoder = new TextDecoder();
  let partial = "";
  onJobEnd(() => {
    if (partial) host.log.write(level, partial);
    partial = "";
  });
  /** @param {string | Uint8Array} chunk */
  return (chunk) => {
    const lines = (partial + (typeof chunk === "string" ? chunk : decoder.decode(chunk, { stream: true }))).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) host.log.write(level, line);
  };
}

/** @type {Record<number, (chunk: string | Uint8Array) => void>} By file descriptor. */
export const outputs = { 1: lineWriter("info"), 2: lineWriter("warn") };
