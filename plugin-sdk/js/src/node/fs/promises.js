import * as numbers from "unenv/node/internal/fs/constants";

import { Buffer } from "../internal/buffer-class.js";
import { unavailable } from "../internal/errors.js";
import { opendirSync } from "../internal/fs-dir.js";
import * as files from "../internal/fs-files.js";
import * as paths from "../internal/fs-paths.js";
import { createReadStream, createWriteStream } from "../internal/fs-streams.js";
import { createInterface } from "../readline.js";

/** @type {(name: string) => (...values: any[]) => Promise<any>} */
function promised(name) {
  const work = Reflect.get(files, `${name}Sync`) ?? Reflect.get(paths, `${name}Sync`);
  return async (...values) => work(...values);
}

/** @type {(file: unknown, data: any, options?: any) => Promise<void>} The data may be a stream or another iterable. */
export async function writeFile(file, data, options) {
  if (typeof data !== "object" || ArrayBuffer.isView(data)) return files.writeFileSync(file, data, options);
  const handle = file instanceof FileHandle ? file : await open(file, options?.flag ?? "w");
  try {
    for await (const chunk of data) files.writeFileSync(handle, chunk, options);
  } finally {
    if (handle !== file) await handle.close();
  }
}

class FileHandle {
  /** @type {import("node:stream").Readable | undefined} */
  #stream;

  /** @param {number} fd */
  constructor(fd) {
    this.fd = fd;
  }

  /** @type {(buffer?: any, ...values: any[]) => Promise<object>} */
  async read(buffer = {}, ...values) {
    if (!ArrayBuffer.isView(buffer)) return this.read(buffer.buffer ?? Buffer.alloc(16384), buffer);
    return { bytesRead: files.readSync(this.fd, buffer, ...values), buffer };
  }

  /** @type {(buffer: unknown, ...values: any[]) => Promise<object>} */
  async write(buffer, ...values) {
    return { bytesWritten: files.writeSync(this.fd, buffer, ...values), buffer };
  }

  /** @type {(buffers: Uint8Array[], position?: number) => Promise<object>} */
  async writev(buffers, position) {
    return { bytesWritten: files.writevSync(this.fd, buffers, position), buffers };
  }

  /** @type {(data: unknown, options?: unknown) => Promise<void>} */
  writeFile(data, options) {
    return writeFile(this, data, options);
  }

  /** @param {object} [options] */
  createReadStream(options) {
    return this.#closeWith(createReadStream(undefined, { ...options, fd: this.fd }));
  }

  /** @param {object} [options] */
  createWriteStream(options) {
    return this.#closeWith(createWriteStream(undefined, { ...options, fd: this.fd }));
  }

  /** @param {any} stream It closes the file, after which `close` has nothing to do. */
  #closeWith(stream) {
    this.#stream = stream;
    return stream;
  }

  /** @param {object} [options] */
  readLines(options) {
    return createInterface(this.createReadStream(options));
  }

  async close() {
    if (this.#stream) this.#stream.destroy();
    else if (this.fd >= 0) files.closeSync(this.fd);
    this.fd = -1;
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

const BY_NUMBER = {
  appendFile: "appendFile",
  chmod: "fchmod",
  chown: "fchmod",
  datasync: "fsync",
  readFile: "readFile",
  stat: "fstat",
  sync: "fsync",
  truncate: "ftruncate",
  utimes: "futimes",
};
for (const [method, name] of Object.entries(BY_NUMBER)) {
  const work = promised(name);
  /** @type {(this: FileHandle, ...values: unknown[]) => Promise<unknown>} */
  const call = function (...values) {
    return work(this.fd, ...values);
  };
  Reflect.set(FileHandle.prototype, method, call);
}

/** @type {(path: unknown, flags?: unknown) => Promise<FileHandle>} */
export const open = async (path, flags) => new FileHandle(files.openSync(path, flags));

/** @type {(path: unknown, options?: object) => Promise<object>} */
export const opendir = async (path, options) => opendirSync(path, options);

const NAMES = `access appendFile chmod chown copyFile cp link lstat mkdir mkdtemp readFile readdir readlink
  realpath rename rm rmdir stat symlink truncate unlink utimes`.split(/\s+/);
const simple = Object.fromEntries(NAMES.map((name) => [name, promised(name)]));

export const {
  access, appendFile, chmod, chown, copyFile, cp, link, lstat, mkdir, mkdtemp, readFile, readdir, readlink, realpath,
  rename, rm, rmdir, stat, symlink, truncate, unlink, utimes,
} = simple;
export const constants = { ...numbers };
export const { watch } = unavailable("fs", "it cannot watch files");

export default { ...simple, writeFile, open, opendir, constants, watch };
