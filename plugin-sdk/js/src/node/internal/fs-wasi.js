// Finds a path among the folders that WASI shows, and turns WASI's errors into Node's.

import { getDirectories } from "wasi:filesystem/preopens@0.2.6";

import { resolve } from "../path.js";
import { invalidType } from "./errors.js";

/** @type {Record<string, [string, number, string]>} */
const ERRORS = {
  access: ["EACCES", -13, "permission denied"],
  "bad-descriptor": ["EBADF", -9, "bad file descriptor"],
  busy: ["EBUSY", -16, "resource busy or locked"],
  "cross-device": ["EXDEV", -18, "cross-device link not permitted"],
  exist: ["EEXIST", -17, "file already exists"],
  "file-too-large": ["EFBIG", -27, "file too large"],
  "insufficient-space": ["ENOSPC", -28, "no space left on device"],
  invalid: ["EINVAL", -22, "invalid argument"],
  "is-directory": ["EISDIR", -21, "illegal operation on a directory"],
  loop: ["ELOOP", -40, "too many symbolic links encountered"],
  "name-too-long": ["ENAMETOOLONG", -36, "name too long"],
  "no-entry": ["ENOENT", -2, "no such file or directory"],
  "not-directory": ["ENOTDIR", -20, "not a directory"],
  "not-empty": ["ENOTEMPTY", -39, "directory not empty"],
  "not-permitted": ["EPERM", -1, "operation not permitted"],
  "read-only": ["EROFS", -30, "read-only file system"],
  unsupported: ["ENOTSUP", -95, "operation not supported"],
};

/** @type {[any, string][] | undefined} Each folder with its path and a final slash, the longest path first. */
let folders;

const grantedFolders = () =>
  (folders ??= getDirectories()
    .map(([folder, path]) => /** @type {[any, string]} */ ([folder, resolve(path).replace(/\/?$/, "/")]))
    .sort((a, b) => b[1].length - a[1].length));

/** @type {(payload: string, hint?: string) => Error} An error as WASI throws it, for `attempt` to translate. */
export const wasiError = (payload, hint) => Object.assign(new Error(payload), { payload, hint });

/** @param {any} path A string, a Buffer or a `file:` URL. */
export function pathText(path) {
  if (typeof path === "string") return path;
  if (path instanceof Uint8Array) return new TextDecoder().decode(path);
  if (path?.protocol === "file:") return decodeURIComponent(path.pathname);
  throw invalidType("path", "of type string or an instance of Buffer or URL", path);
}

/**
 * Gives the granted folder that holds a path, and the path within it.
 * @param {unknown} path
 * @returns {[any, string]}
 */
export function locate(path) {
  if (path === "") throw wasiError("no-entry");
  const whole = resolve(pathText(path));
  const found = grantedFolders().find(([, root]) => `${whole}/`.startsWith(root));
  if (!found) throw wasiError("no-entry", " (a plugin sees only /tmp and the folders of its `dirs`)");
  return [found[0], whole.slice(found[1].length) || "."];
}

/** @param {unknown} path Gives the names in a folder, such as `/`, that exists only as the way to granted folders. */
export function namesOnTheWay(path) {
  const prefix = resolve(pathText(path)).replace(/\/?$/, "/");
  if (path === "" || grantedFolders().some(([, root]) => prefix.startsWith(root))) return undefined;
  const names = grantedFolders()
    .filter(([, root]) => root.startsWith(prefix))
    .map(([, root]) => root.slice(prefix.length).split("/")[0]);
  return names.length > 0 ? [...new Set(names)] : undefined;
}

/**
 * @template T
 * @param {string} syscall
 * @param {unknown[]} paths For the message: none, one, or a source and a destination.
 * @param {() => T} work
 */
export function attempt(syscall, paths, work) {
  try {
    return work();
  } catch (error) {
    const { payload, hint = "" } = /** @type {{ payload?: string, hint?: string }} */ (error);
    if (!payload) throw error;
    const [code, errno, text] = ERRORS[payload] ?? ["EIO", -5, `i/o error (${payload})`];
    const [path, dest] = paths.map(pathText);
    const message = `${code}: ${text}, ${syscall}${path === undefined ? "" : ` '${path}'`}${dest ? ` -> '${dest}'` : ""}${hint}`;
    throw Object.assign(new Error(message), { errno, code, syscall }, path !== undefined && { path }, dest && { dest });
  }
}
