// Open files, by number. WASI reads and writes at offsets, so each file's position is kept here.

import { O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY } from "unenv/node/internal/fs/constants";

import { onJobEnd } from "../../loop.js";
import { Buffer } from "./buffer-class.js";
import { encoded, toBytes } from "./bytes.js";
import { coded } from "./errors.js";
import { Stats } from "./fs-stats.js";
import { attempt, locate, wasiError } from "./fs-wasi.js";
import { outputs } from "./output.js";

/** How much one call to WASI carries. */
const BATCH = 1024 * 1024;

/** @typedef {{ path: unknown, mode: number, position: number, descriptor?: any }} OpenFile */

/** @type {Map<number, OpenFile>} */
const files = new Map();
let lastNumber = 2;

// The node limits an instance's handles, so none outlasts its job. A file that is still in use, such as a log, opens again.
onJobEnd(() => {
  for (const file of files.values()) {
    file.descriptor?.[Symbol.dispose]();
    file.descriptor = undefined;
  }
});

/** @param {unknown} flags Such as "r", "w+" or "ax", or a number. */
function modeOf(flags) {
  if (typeof flags === "number") return flags;
  const letters = String(flags);
  const base = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND }[letters.replace(/[sx+]/g, "")];
  if (base === undefined)
    throw coded("ERR_INVALID_ARG_VALUE", `The argument 'flags' is invalid. Received '${letters}'`, TypeError);
  return base | (letters.includes("+") ? O_RDWR : base && O_WRONLY) | (letters.includes("x") ? O_EXCL : 0);
}

/** @type {(path: unknown, mode: number) => unknown} */
function openDescriptor(path, mode) {
  const [folder, name] = locate(path);
  const creation = {
    create: Boolean(mode & O_CREAT),
    exclusive: Boolean(mode & O_EXCL),
    truncate: Boolean(mode & O_TRUNC),
  };
  return folder.openAt({ symlinkFollow: true }, name, creation, {
    read: !(mode & O_WRONLY),
    write: Boolean(mode & (O_WRONLY | O_RDWR)),
  });
}

/** @type {<T>(syscall: string, fd: number, work: (file: OpenFile) => T) => T} */
export function withFile(syscall, fd, work) {
  return attempt(syscall, [], () => {
    const file = files.get(fd);
    if (!file) throw wasiError("bad-descriptor");
    file.descriptor ??= openDescriptor(file.path, file.mode & ~(O_EXCL | O_TRUNC));
    return work(file);
  });
}

/** @type {(path: unknown, flags?: unknown) => number} */
export function openSync(path, flags) {
  const mode = modeOf(flags ?? "r");
  files.set(lastNumber + 1, {
    path,
    mode,
    position: 0,
    descriptor: attempt("open", [path], () => openDescriptor(path, mode)),
  });
  return ++lastNumber;
}

/** @param {number} fd */
export function closeSync(fd) {
  if (fd in outputs) return;
  files.get(fd)?.descriptor?.[Symbol.dispose]();
  attempt("close", [], () => {
    if (!files.delete(fd)) throw wasiError("bad-descriptor");
  });
}

/** @param {unknown} position */
const isGiven = (position) => (typeof position === "number" || typeof position === "bigint") && position >= 0;

/** @type {(fd: number, buffer: ArrayBufferView, offset?: any, length?: number, position?: any) => number} */
export function readSync(fd, buffer, offset, length, position) {
  if (typeof offset === "object" && offset !== null) ({ offset, length, position } = offset);
  const target = toBytes(buffer)
    .subarray(offset ?? 0)
    .subarray(0, length ?? Infinity);
  return withFile("read", fd, (file) => {
    const start = isGiven(position) ? Number(position) : file.position;
    let count = 0;
    while (count < target.length) {
      const [bytes] = file.descriptor.read(BigInt(Math.min(target.length - count, BATCH)), BigInt(start + count));
      if (bytes.length === 0) break;
      target.set(bytes, count);
      count += bytes.length;
    }
    if (!isGiven(position)) file.position += count;
    return count;
  });
}

/** @type {(fd: number, data: unknown, offset?: any, length?: any, position?: any) => number} For text: `(fd, text, position, encoding)`. */
export function writeSync(fd, data, offset, length, position) {
  if (typeof data === "string") return writeSync(fd, toBytes(data, length), 0, undefined, offset);
  if (typeof offset === "object" && offset !== null) ({ offset, length, position } = offset);
  const bytes = toBytes(data)
    .subarray(offset ?? 0)
    .subarray(0, length ?? Infinity);
  if (fd in outputs) {
    outputs[fd](bytes);
    return bytes.length;
  }
  return withFile("write", fd, (file) => {
    const start =
      file.mode & O_APPEND ? Number(file.descriptor.stat().size) : isGiven(position) ? Number(position) : file.position;
    for (let at = 0; at < bytes.length;)
      at += Number(file.descriptor.write(bytes.subarray(at, at + BATCH), BigInt(start + at)));
    if (!isGiven(position)) file.position = start + bytes.length;
    return bytes.length;
  });
}

/** @type {(fd: number, buffers: ArrayBufferView[], position?: number) => number} */
export const writevSync = (fd, buffers, position) =>
  writeSync(fd, Buffer.concat(buffers.map((part) => toBytes(part))), 0, undefined, position);

/** @type {(fd: number, options?: object) => Stats} */
export function fstatSync(fd, options) {
  return new Stats(fd in outputs ? { type: "fifo" } : withFile("fstat", fd, (file) => file.descriptor.stat()), options);
}

/** @type {(fd: number, size?: number) => void} */
export const ftruncateSync = (fd, size = 0) =>
  withFile("ftruncate", fd, (file) => file.descriptor.setSize(BigInt(size)));

/** @param {number} fd */
export const fsyncSync = (fd) => void (fd in outputs || withFile("fsync", fd, (file) => file.descriptor.sync()));

/** @param {any} options An encoding, or an object. */
export const optionsOf = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

/** @type {<T>(file: any, flags: unknown, work: (fd: number) => T) => T} Takes a path, a number or a FileHandle. */
function using(file, flags, work) {
  if (typeof (file?.fd ?? file) === "number") return work(file.fd ?? file);
  const fd = openSync(file, flags);
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

/** @type {(file: unknown, options?: unknown) => any} */
export function readFileSync(file, options) {
  const { encoding, flag } = optionsOf(options);
  return using(file, flag, (fd) => {
    const stats = fstatSync(fd);
    attempt("read", [], () => {
      if (stats.isDirectory()) throw wasiError("is-directory");
    });
    const bytes = Buffer.alloc(stats.size);
    return encoded(bytes.subarray(0, readSync(fd, bytes)), encoding);
  });
}

/** @type {(file: unknown, data: unknown, options?: unknown) => void} */
export function writeFileSync(file, data, options) {
  const { encoding, flag = "w" } = optionsOf(options);
  const bytes = toBytes(data, encoding);
  using(file, flag, (fd) => writeSync(fd, bytes));
}

/** @type {typeof writeFileSync} */
export const appendFileSync = (file, data, options) => writeFileSync(file, data, { flag: "a", ...optionsOf(options) });

/** @type {(path: unknown, size?: number) => void} */
export const truncateSync = (path, size) => using(path, "r+", (fd) => ftruncateSync(fd, size));

/** @type {(source: unknown, destination: unknown, mode?: number) => void} The mode's lowest bit is COPYFILE_EXCL. */
export function copyFileSync(source, destination, mode = 0) {
  const bytes = Buffer.alloc(BATCH);
  using(source, "r", (from) => {
    // Nothing is cut off before the end, so that copying a file onto itself does no harm.
    using(destination, O_WRONLY | O_CREAT | (mode & 1 ? O_EXCL : 0), (to) => {
      let size = 0;
      for (let count; (count = readSync(from, bytes)) > 0;) size += writeSync(to, bytes, 0, count);
      ftruncateSync(to, size);
    });
  });
}
