// path-browserify, which is Node's own code for POSIX paths.

import npm from "path-browserify";

import { unavailable } from "./internal/errors.js";

/** @type {typeof import("node:path")} */
const path = npm;
const { format: formatParts } = path;

Object.assign(path, {
  /** @param {string} name */
  toNamespacedPath: (name) => name,
  /** @param {import("node:path").FormatInputPathObject} parts */
  format: (parts) => formatParts(parts?.ext && !parts.ext.startsWith(".") ? { ...parts, ext: `.${parts.ext}` } : parts),
});

const windows = unavailable("path.win32", "its paths are POSIX paths");
// Archivers ask about Windows paths on every system, to refuse the absolute ones.
Object.assign(path, {
  win32: {
    ...Object.fromEntries(
      ["dirname", "format", "join", "normalize", "relative", "resolve"].map((name) => [name, windows[name]]),
    ),
    sep: "\\",
    delimiter: ";",
    /** @param {string} name */
    isAbsolute: (name) => /^([a-z]:)?[\\/]/i.test(name),
    /** @type {(name: string, suffix?: string) => string} */
    basename: (name, suffix) => path.basename(name.replace(/^[a-z]:/i, "").replaceAll("\\", "/"), suffix),
    /** @param {string} name */
    parse(name) {
      const root = /^([\\/]{2}[^\\/]+[\\/]+[^\\/]+[\\/]?|[a-z]:[\\/]?|[\\/])?/i.exec(name)?.[0] ?? "";
      const parts = path.parse(name.slice(root.length).replaceAll("\\", "/"));
      return { ...parts, root, dir: name.slice(0, root.length + parts.dir.length) };
    },
  },
});

export const { basename, delimiter, dirname, extname, format, isAbsolute, join, normalize, parse } = path;
export const { posix, relative, resolve, sep, toNamespacedPath, win32 } = path;
export default path;
