// Files as streams. These are functions and not classes, since graceful-fs calls them on objects of its own.

import { Buffer } from "./buffer-class.js";
import { Readable, Writable } from "../stream.js";
import { report } from "./callbacks.js";
import { closeSync, openSync, optionsOf, readSync, writeSync } from "./fs-files.js";

/** @type {(stream: any, path: unknown, options: any, flags: string) => void} */
function setUp(stream, path, options, flags) {
  Object.assign(stream, {
    path,
    flags: options.flags ?? flags,
    fd: options.fd?.fd ?? options.fd ?? null,
    pos: options.start,
  });
}

const shared = {
  /** @type {(this: any, done: (error?: unknown) => void) => void} */
  _construct(done) {
    if (this.fd !== null) return done();
    report(
      () => (this.fd = openSync(this.path, this.flags)),
      (error) => {
        done(error);
        if (error) return;
        this.emit("open", this.fd);
        this.emit("ready");
      },
    );
  },
  /** @type {(this: any, error: unknown, done: (error: unknown) => void) => void} */
  _destroy(error, done) {
    const { fd } = this;
    this.fd = null;
    report(
      () => fd === null || closeSync(fd),
      (failure) => done(error ?? failure),
    );
  },
};

/**
 * @this {any}
 * @param {unknown} path
 * @param {unknown} [given]
 */
export function ReadStream(path, given) {
  const options = optionsOf(given);
  setUp(this, path, options, "r");
  Object.assign(this, { start: options.start, end: options.end ?? Infinity, bytesRead: 0 });
  Reflect.apply(Readable, this, [{ highWaterMark: 64 * 1024, ...options, autoDestroy: options.autoClose ?? true }]);
}
Object.setPrototypeOf(ReadStream, Readable);
Object.setPrototypeOf(ReadStream.prototype, Readable.prototype);
Object.assign(ReadStream.prototype, shared, {
  /** @type {(this: any, size: number) => void} */
  _read(size) {
    // A later turn lets timers and sockets run while a large file is read.
    setImmediate(() => {
      if (this.destroyed) return;
      const bytes = Buffer.alloc(Math.max(Math.min(size, this.end + 1 - (this.pos ?? this.bytesRead)), 0));
      let count = 0;
      report(
        () => (count = readSync(this.fd, bytes, 0, bytes.length, this.pos)),
        (error) => {
          if (error) return void this.destroy(error);
          this.bytesRead += count;
          if (this.pos !== undefined) this.pos += count;
          this.push(count > 0 ? bytes.subarray(0, count) : null);
        },
      );
    });
  },
  /** @type {(this: any, done?: () => void) => void} */
  close(done) {
    if (done) this.once("close", done);
    this.destroy();
  },
});

/**
 * @this {any}
 * @param {unknown} path
 * @param {unknown} [given]
 */
export function WriteStream(path, given) {
  const options = optionsOf(given);
  setUp(this, path, options, "w");
  this.bytesWritten = 0;
  Reflect.apply(Writable, this, [
    { ...options, defaultEncoding: options.encoding, autoDestroy: options.autoClose ?? true },
  ]);
}
Object.setPrototypeOf(WriteStream, Writable);
Object.setPrototypeOf(WriteStream.prototype, Writable.prototype);
Object.assign(WriteStream.prototype, shared, {
  /** @type {(this: any, bytes: Buffer, encoding: string, done: () => void) => void} */
  _write(bytes, _encoding, done) {
    report(() => {
      this.bytesWritten += writeSync(this.fd, bytes, 0, bytes.length, this.pos);
      if (this.pos !== undefined) this.pos += bytes.length;
    }, done);
  },
  /** @type {(this: any, done?: () => void) => void} */
  close(done) {
    if (done && this.closed) setImmediate(done);
    else if (done) this.once("close", done);
    this.end().once("finish", () => this.destroy());
  },
});

/** @type {(path: unknown, options?: unknown) => any} */
export const createReadStream = (path, options) => Reflect.construct(ReadStream, [path, options]);
/** @type {(path: unknown, options?: unknown) => any} */
export const createWriteStream = (path, options) => Reflect.construct(WriteStream, [path, options]);
