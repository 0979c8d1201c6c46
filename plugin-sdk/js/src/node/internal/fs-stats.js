// What `stat` and `readdir` tell of a file.

import { S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK } from "unenv/node/internal/fs/constants";

/** @type {Record<string, number>} WASI has no permissions, so these are the usual ones. */
const MODES = {
  "regular-file": S_IFREG | 0o644,
  directory: S_IFDIR | 0o755,
  "symbolic-link": S_IFLNK | 0o777,
  "block-device": S_IFBLK,
  "character-device": S_IFCHR,
  fifo: S_IFIFO,
  socket: S_IFSOCK,
};

class Entry {
  #type;

  /** @param {string} type */
  constructor(type) {
    this.#type = type;
  }

  isFile() {
    return this.#type === "regular-file";
  }

  isDirectory() {
    return this.#type === "directory";
  }

  isSymbolicLink() {
    return this.#type === "symbolic-link";
  }

  isBlockDevice() {
    return this.#type === "block-device";
  }

  isCharacterDevice() {
    return this.#type === "character-device";
  }

  isFIFO() {
    return this.#type === "fifo";
  }

  isSocket() {
    return this.#type === "socket";
  }
}

export class Dirent extends Entry {
  /**
   * @param {{ type: string, name: string }} entry
   * @param {string} parentPath
   */
  constructor({ type, name }, parentPath) {
    super(type);
    this.name = name;
    this.parentPath = this.path = parentPath;
  }
}

export class Stats extends Entry {
  /**
   * @param {any} stat WASI's.
   * @param {{ bigint?: boolean }} [options]
   */
  constructor(stat, options) {
    super(stat.type);
    this.size = Number(stat.size ?? 0);
    const numbers = { dev: 0, ino: 0, uid: 0, gid: 0, rdev: 0, blksize: 4096, blocks: Math.ceil(this.size / 512) };
    Object.assign(this, numbers, { mode: MODES[stat.type] ?? 0, nlink: Number(stat.linkCount ?? 1) });
    const { dataAccessTimestamp: atime, dataModificationTimestamp: mtime, statusChangeTimestamp: ctime } = stat;
    for (const [name, time] of Object.entries({ atime, mtime, ctime, birthtime: ctime })) {
      const milliseconds = time ? Number(time.seconds) * 1000 + time.nanoseconds / 1e6 : 0;
      Object.assign(this, { [`${name}Ms`]: milliseconds, [name]: new Date(Math.round(milliseconds)) });
    }
    if (!options?.bigint) return;
    for (const [name, value] of Object.entries(this))
      if (typeof value === "number") Reflect.set(this, name, BigInt(Math.floor(value)));
  }
}
