// Files that travel inside the plugin. The node shows them to it, read-only, below /plugin.

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { isAbsolute, join, normalize } from "node:path";

import { zipSync } from "fflate";

import { concat, name, SECTION, sized } from "./binary.js";
import { setting } from "./manifest.js";
import { OWN_LOCATION, pathInPlugin } from "./sources.js";

/** @import { Source } from "./sources.js" */

const NOT_DATA = /\.([cm]?[jt]sx?|map|md|flow|node|wasm)$|^(\..*|node_modules|tests?|__tests__|docs|examples?)$/;
const FORMAT = 1;
/** A fixed time keeps the file the same from one build to the next. */
const MODIFIED = "2000-01-01T12:00:00";

/**
 * A custom section with the files that `thallo.files` lists, and the data of each package that reads files near its own.
 * @param {Source[]} sources
 */
export function filesSection(sources) {
  const readers = new Set(
    sources.filter(({ imports }) => imports.some((each) => /^(graceful-)?fs\b/.test(each))).map(({ owner }) => owner),
  );
  const folders = sources
    .filter(({ owner, text }) => owner && readers.has(owner) && OWN_LOCATION.test(text))
    .map(({ file, owner }) => `${file.slice(0, file.lastIndexOf("node_modules/"))}node_modules/${owner}`);
  const files = [
    ...[...new Set(folders)].flatMap((folder) => filesBelow(folder, NOT_DATA)),
    // Hidden files are where secrets are kept.
    ...setting("files").flatMap((path) => filesBelow(checked(path), /^\.|^node_modules$/)),
  ];
  if (files.length === 0) return Buffer.of();
  const entries = Object.fromEntries(files.map((file) => [pathInPlugin(file).slice(1), readFileSync(file)]));
  return concat([
    SECTION.custom,
    sized([name("thallo:files"), FORMAT, zipSync(entries, { level: 0, mtime: MODIFIED })]),
  ]);
}

/** @param {string} path */
function checked(path) {
  if (existsSync(path) && !isAbsolute(path) && !normalize(path).startsWith("..")) return normalize(path);
  throw new Error(
    `package.json: \`thallo.files\` has ${JSON.stringify(path)}, which is not a file or folder in the project`,
  );
}

/**
 * @param {string} path
 * @param {RegExp} skipped
 * @returns {string[]}
 */
function filesBelow(path, skipped) {
  if (!statSync(path).isDirectory()) return [path];
  const entries = readdirSync(path, { withFileTypes: true }).filter(
    (entry) => !skipped.test(entry.name) && !entry.isSymbolicLink(),
  );
  return entries.flatMap((entry) => filesBelow(join(path, entry.name), skipped));
}
