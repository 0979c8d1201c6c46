// What `fs` does with names and folders.

import { basename, dirname, join, relative, resolve } from "../path.js";
import { coded } from "./errors.js";
import { copyFileSync, optionsOf, withFile } from "./fs-files.js";
import { Dirent, Stats } from "./fs-stats.js";
import { attempt, locate, namesOnTheWay, pathText, wasiError } from "./fs-wasi.js";

/** @type {<T>(syscall: string, path: unknown, work: (folder: any, name: string) => T) => T} */
const at = (syscall, path, work) => attempt(syscall, [path], () => work(...locate(path)));

/** @type {(syscall: string, symlinkFollow: boolean) => (path: unknown, options?: any) => Stats} */
const statting = (syscall, symlinkFollow) => (path, options) => {
  try {
    const stat = namesOnTheWay(path)
      ? { type: "directory" }
      : at(syscall, path, (folder, name) => folder.statAt({ symlinkFollow }, name));
    return new Stats(stat, options);
  } catch (/** @type {any} */ error) {
    if (options?.throwIfNoEntry === false && ["ENOENT", "ENOTDIR"].includes(error.code))
      return /** @type {any} */ (undefined);
    throw error;
  }
};
export const [statSync, lstatSync] = [statting("stat", true), statting("lstat", false)];
const IF_THERE = { throwIfNoEntry: false };

/** @param {unknown} path */
export function existsSync(path) {
  try {
    return Boolean(statSync(path));
  } catch {
    return false;
  }
}

/** @type {(syscall: string) => (path: unknown) => void} WASI has no permissions or owners, so these only check that the file exists. */
const checking = (syscall) => (path) => void statting(syscall, true)(path);
export const [accessSync, chmodSync, chownSync] = [checking("access"), checking("chmod"), checking("chown")];
/** @param {number} fd */
export const fchmodSync = (fd) => withFile("fchmod", fd, () => {});

/** @type {(path: unknown, options?: any) => string | undefined} */
export function mkdirSync(path, options) {
  if (!options?.recursive) return void at("mkdir", path, (folder, name) => folder.createDirectoryAt(name));
  const whole = resolve(pathText(path));
  if (statSync(whole, IF_THERE)?.isDirectory()) return undefined;
  const first = whole === "/" || existsSync(dirname(whole)) ? undefined : mkdirSync(dirname(whole), options);
  mkdirSync(whole);
  return first ?? whole;
}

/** @param {string} prefix */
export function mkdtempSync(prefix) {
  const path = pathText(prefix) + crypto.randomUUID().slice(0, 6);
  at("mkdtemp", path, (folder, name) => folder.createDirectoryAt(name));
  return path;
}

/** @param {string} path */
function entriesOf(path) {
  const entries =
    namesOnTheWay(path)?.map((name) => ({ name, type: "directory" })) ??
    at("scandir", path, (parent, name) => {
      const folder = parent.openAt({ symlinkFollow: true }, name, { directory: true }, { read: true });
      const reader = folder.readDirectory();
      const found = [];
      try {
        for (let entry; (entry = reader.readDirectoryEntry());) found.push(entry);
      } finally {
        reader[Symbol.dispose]();
        folder[Symbol.dispose]();
      }
      return found;
    });
  return entries.map((entry) => new Dirent(entry, path)).sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** @type {(path: unknown, options?: unknown) => any[]} */
export function readdirSync(path, options) {
  const { recursive, withFileTypes } = optionsOf(options);
  const root = pathText(path);
  const entries = entriesOf(root);
  if (recursive)
    for (const entry of entries)
      if (entry.isDirectory()) entries.push(...entriesOf(join(entry.parentPath, entry.name)));
  return withFileTypes
    ? entries
    : entries.map(({ parentPath, name }) => (recursive ? relative(root, join(parentPath, name)) : name));
}

/** @param {unknown} path */
export const unlinkSync = (path) => at("unlink", path, (folder, name) => folder.unlinkFileAt(name));

/** @type {(path: unknown, options?: any) => void} */
export const rmdirSync = (path, options) =>
  options?.recursive ? rmSync(path, options) : at("rmdir", path, (folder, name) => folder.removeDirectoryAt(name));

/** @type {(path: unknown, options?: { force?: boolean, recursive?: boolean }) => void} */
export function rmSync(path, { force, recursive } = {}) {
  const stats = lstatSync(path, { throwIfNoEntry: !force });
  if (!stats) return;
  if (!stats.isDirectory()) return unlinkSync(path);
  if (!recursive) throw coded("ERR_FS_EISDIR", `Path is a directory: rm returned EISDIR (is a directory) ${path}`);
  for (const name of readdirSync(path)) rmSync(join(pathText(path), name), { force, recursive });
  rmdirSync(path);
}

/** @type {(source: unknown, destination: unknown) => void} */
export function renameSync(source, destination) {
  attempt("rename", [source, destination], () => {
    const [folder, name] = locate(source);
    folder.renameAt(name, ...locate(destination));
  });
}

/** @type {(source: unknown, destination: unknown, options?: any) => void} */
export function cpSync(source, destination, options = {}) {
  const [from, to] = [pathText(source), pathText(destination)];
  if (options.filter?.(from, to) === false) return;
  if (`${resolve(to)}/`.startsWith(`${resolve(from)}/`))
    throw coded("ERR_FS_CP_EINVAL", `Cannot copy ${from} to itself: ${to}`);
  if (!statSync(from).isDirectory()) {
    mkdirSync(dirname(to), { recursive: true });
    if (options.force !== false || options.errorOnExist || !existsSync(to))
      copyFileSync(from, to, options.force === false ? 1 : 0);
    return;
  }
  if (!options.recursive) throw coded("ERR_FS_EISDIR", `Path is a directory: ${from} is a directory (not copied)`);
  mkdirSync(to, { recursive: true });
  for (const name of readdirSync(from)) cpSync(join(from, name), join(to, name), options);
}

/** @type {(path: unknown) => string} */
export const readlinkSync = (path) => at("readlink", path, (folder, name) => folder.readlinkAt(name));

/** @type {(target: unknown, path: unknown) => void} */
export const symlinkSync = (target, path) =>
  at("symlink", path, (folder, name) => folder.symlinkAt(pathText(target), name));

/** @type {(source: unknown, path: unknown) => void} */
export const linkSync = (source, path) =>
  attempt("link", [source, path], () => {
    throw wasiError("unsupported");
  });

/** @type {(path: unknown) => string} */
export function realpathSync(path) {
  const whole = resolve(pathText(path));
  if (whole === "/") return whole;
  // This also fails on a loop of links.
  statSync(whole);
  const parent = realpathSync(dirname(whole));
  return lstatSync(whole).isSymbolicLink()
    ? realpathSync(resolve(parent, readlinkSync(whole)))
    : join(parent, basename(whole));
}

/** @type {(path: unknown, ...times: (Date | number | string)[]) => void} */
export function utimesSync(path, ...times) {
  const stamps = times.map((time) => {
    const milliseconds = Math.round(time instanceof Date ? time.getTime() : Number(time) * 1000);
    return {
      tag: "timestamp",
      val: { seconds: BigInt(Math.floor(milliseconds / 1000)), nanoseconds: (milliseconds % 1000) * 1e6 },
    };
  });
  at("utime", path, (folder, name) => folder.setTimesAt({ symlinkFollow: true }, name, ...stamps));
}

/** @type {(fd: number, ...times: (Date | number | string)[]) => void} */
export const futimesSync = (fd, ...times) => withFile("futime", fd, (file) => utimesSync(file.path, ...times));
