// package: node:stream node:zlib node:fs node:crypto
// work: pipe lines through gzip into a temporary file, read them back, and sign them
// plugin: standard
// result: ["The quick brown fox jumps over the lazy dog", "f7bc83f430538424"]
import { createHmac, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createGzip, gunzip } from "node:zlib";

export async function run() {
  const file = join(tmpdir(), `${randomUUID()}.gz`);
  const lines = Readable.from(["The quick brown fox ", "jumps over the lazy dog"]);
  await pipeline(lines, createGzip(), createWriteStream(file));
  const text = await promisify(gunzip)(await readFile(file));
  await rm(file);
  return [text.toString(), createHmac("sha256", "key").update(text).digest("hex").slice(0, 16)];
}
