// readable-stream, which is Node's own code.

import npm from "readable-stream/lib/stream.js";

import { addWebStreams } from "./internal/web-streams.js";

addWebStreams(npm);

/** @type {typeof import("node:stream")} */
const stream = npm;
export const {
  Stream, Readable, Writable, Duplex, Transform, PassThrough, pipeline, finished, addAbortSignal, promises,
} = stream;
export const { compose, destroy, isDestroyed, isDisturbed, isErrored, isReadable, isWritable } = npm;
export const { getDefaultHighWaterMark, setDefaultHighWaterMark } = stream;
export default stream;
