// The plugin's granted folders and /tmp, through WASI. Every form of a function is made from the one that blocks.

import * as numbers from "unenv/node/internal/fs/constants";

import { Buffer } from "./internal/buffer-class.js";
import promises from "./fs/promises.js";
import { withCallback } from "./internal/callbacks.js";
import { unavailable } from "./internal/errors.js";
import { Dir, opendirSync as openDirectory } from "./internal/fs-dir.js";
import * as files from "./internal/fs-files.js";
import * as paths from "./internal/fs-paths.js";
import { Dirent, Stats } from "./internal/fs-stats.js";
import { createReadStream, createWriteStream, ReadStream, WriteStream } from "./internal/fs-streams.js";

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
const { optionsOf: _optionsOf, withFile: _withFile, ...fileFunctions } = files;

/** @type {Record<string, any>} */
const fs = { ...fileFunctions, ...paths, fchownSync: paths.fchmodSync, fdatasyncSync: files.fsyncSync };
fs.opendirSync = openDirectory;
for (const name of Object.keys(fs)) fs[name.replace(/Sync$/, "")] = withCallback(fs[name]);

/** @type {(work: (...values: any[]) => number, count: string) => Function} Its callback gets the count and the buffer. */
function transferring(work, count) {
  /** @param {any[]} values */
  const promised = async (...values) => ({ [count]: work(...values), buffer: values[1] });
  return Object.assign(
    withCallback(work, (result, values) => [result, values[1]]),
    { [PROMISIFIED]: promised },
  );
}

const readInto = transferring(files.readSync, "bytesRead");
const closeLater = fs.close;

Object.assign(fs, unavailableFunctions(), {
  /** @type {(fd: number, ...values: any[]) => void} */
  read: Object.assign((/** @type {number} */ fd, /** @type {any[]} */ ...values) => {
    if (ArrayBuffer.isView(values[0])) return readInto(fd, ...values);
    const options = values.length > 1 ? values[0] : {};
    return readInto(fd, options?.buffer ?? Buffer.alloc(16384), options, values.at(-1));
  }, readInto),
  write: transferring(files.writeSync, "bytesWritten"),
  writev: transferring(files.writevSync, "bytesWritten"),
  /** @type {(fd: number, done?: Function) => void} */
  close: (fd, done = () => {}) => closeLater(fd, done),
  exists: Object.assign(
    (/** @type {unknown} */ path, /** @type {Function} */ done) =>
      void setImmediate(() => done(paths.existsSync(path))),
    {
      [PROMISIFIED]: async (/** @type {unknown} */ path) => paths.existsSync(path),
    },
  ),
  constants: { ...numbers },
  F_OK: numbers.F_OK,
  R_OK: numbers.R_OK,
  W_OK: numbers.W_OK,
  X_OK: numbers.X_OK,
  promises, Dir, Dirent, Stats, ReadStream, WriteStream, createReadStream, createWriteStream,
});
for (const resolver of [fs.realpath, fs.realpathSync]) resolver.native = resolver;

function unavailableFunctions() {
  const { watch, watchFile, unwatchFile } = unavailable("fs", "it cannot watch files");
  return { watch, watchFile, unwatchFile };
}

export const {
  access, accessSync, appendFile, appendFileSync, chmod, chmodSync, chown, chownSync, close, closeSync, copyFile,
  copyFileSync, cp, cpSync, exists, existsSync, fchmod, fchmodSync, fchown, fchownSync, fdatasync, fdatasyncSync, fstat,
  fstatSync, fsync, fsyncSync, ftruncate, ftruncateSync, futimes, futimesSync, link, linkSync, lstat, lstatSync, mkdir,
  mkdirSync, mkdtemp, mkdtempSync, open, openSync, read, readSync, readFile, readFileSync, readdir, readdirSync,
  readlink, readlinkSync, realpath, realpathSync, rename, renameSync, rm, rmSync, rmdir, rmdirSync, stat, statSync,
  symlink, symlinkSync, truncate, truncateSync, unlink, unlinkSync, utimes, utimesSync, write, writeSync, writeFile,
  writeFileSync, writev, writevSync, constants, watch, watchFile, unwatchFile, opendir, opendirSync,
} = fs;
export { promises, Dir, Dirent, Stats, ReadStream, WriteStream, createReadStream, createWriteStream };
export default fs;
