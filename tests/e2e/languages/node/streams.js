import { createInterface } from "node:readline";
import { Duplex, PassThrough, Readable, Transform, Writable } from "node:stream";
import { buffer, json, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import zlib from "node:zlib";

import { outcome } from "./common.js";

const TEXT = "All work and no play. ".repeat(3000);
const pieces = (bytes, size) =>
  Readable.from(
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size)),
  );

export async function pipelinesCarryDataAndErrors() {
  const upper = new Transform({ transform: (chunk, _, done) => done(null, String(chunk).toUpperCase()) });
  const failing = new Writable({ write: (_chunk, _, done) => done(new RangeError()) });
  const source = new PassThrough().end("a");
  return [
    await pipeline(Readable.from(["a", "b"]), upper, text),
    [await outcome(() => pipeline(source, failing)), failing.destroyed],
    await Readable.from([1, 2, 3])
      .map((number) => number * 2)
      .toArray(),
  ];
}

export async function webStreamsConvert() {
  const written = [];
  await pipeline(
    Readable.from(["x"]),
    Writable.fromWeb(new WritableStream({ write: (chunk) => void written.push(String(chunk)) })),
  );
  const { readable, writable } = Duplex.toWeb(new PassThrough());
  const [echoed] = await Promise.all([new Response(readable).text(), new Response("é").body.pipeTo(writable)]);
  return [written, echoed, await json(Readable.fromWeb(new Response("[1]").body))];
}

export async function linesAreSplitAcrossChunks() {
  const lines = [];
  for await (const line of createInterface({ input: pieces(Buffer.from("a\r\n\né\rlast"), 2), crlfDelay: Infinity }))
    lines.push(line);
  return lines;
}

export async function whatNodeCompressedIsRead({ compressed }) {
  const { gzip, deflate, brotli } = Object.fromEntries(
    Object.entries(compressed).map(([name, bytes]) => [name, Buffer.from(bytes, "base64")]),
  );
  return [
    String(zlib.gunzipSync(Buffer.concat([gzip, gzip, Buffer.alloc(3)]))),
    String(await promisify(zlib.unzip)(deflate)),
    await text(pieces(Buffer.concat([gzip, gzip]), 1).pipe(zlib.createGunzip())),
    await text(pieces(brotli, 5).pipe(zlib.createBrotliDecompress())),
    String(zlib.gunzipSync(gzip.subarray(0, -8), { finishFlush: zlib.constants.Z_SYNC_FLUSH })),
    await outcome(() => text(pieces(gzip.subarray(0, -1), 9).pipe(zlib.createGunzip()))),
    [
      () => zlib.gunzipSync(deflate),
      () => zlib.gunzipSync(Buffer.concat([gzip, Buffer.from("\n"), gzip])),
      () => zlib.inflateSync(deflate, { info: true }).engine.bytesWritten,
      () => zlib.inflateSync(""),
      () => zlib.gunzipSync(gzip, { maxOutputLength: 5 }),
    ].map(outcome),
  ];
}

export async function compressionRoundTrips() {
  const dictionary = Buffer.from("no play");
  const packed = await buffer(pieces(Buffer.from(TEXT), 7000).pipe(zlib.createGzip({ level: 1 })));
  const [deflater, inflater] = [zlib.createDeflateRaw(), zlib.createInflateRaw()];
  deflater.pipe(inflater);
  deflater.write("early");
  deflater.flush();
  return [
    packed.length < 1000,
    (await text(pieces(packed, 100).pipe(zlib.createGunzip({ chunkSize: 512 })))) === TEXT,
    String(zlib.inflateSync(zlib.deflateSync("no play", { dictionary }), { dictionary })),
    String(await new Promise((resolve) => inflater.once("data", resolve))),
    zlib.gzipSync("").length,
  ];
}

export async function dataLargerThanOneStepIsCompressedAndSummed() {
  const data = Buffer.from(Array.from({ length: 60_000 }, (_, number) => (number * 7919) % 100_003).join());
  const streamed = await buffer(Readable.from([data]).pipe(zlib.createDeflate()).pipe(zlib.createUnzip()));
  return [
    zlib.gunzipSync(zlib.gzipSync(data, { level: 0 })).equals(data),
    zlib.inflateRawSync(zlib.deflateRawSync(data)).equals(data),
    streamed.equals(data),
    zlib.crc32(data, zlib.crc32("start")),
  ];
}

export async function aCompressionStreamCanBeExtendedInTheOldWay() {
  function Unpacker() {
    zlib.Gunzip.call(this);
  }
  Object.setPrototypeOf(Unpacker.prototype, zlib.Gunzip.prototype);
  return text(new Unpacker().end(zlib.gzipSync("old")));
}
