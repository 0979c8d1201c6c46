// npm's copies of Node's modules, which have no types of their own.

declare module "assert/build/assert.js";
declare module "events/events.js";
declare module "path-browserify";
declare module "readable-stream/lib/stream.js";
declare module "readable-stream/lib/stream/promises.js";
declare module "string_decoder/lib/string_decoder.js";
declare module "unenv/*";
declare module "ws";
