// The files that went into a bundle, and the changes that some of them need to work there.

import { readFileSync } from "node:fs";
import { posix, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { dependencies } from "./manifest.js";
import { packageOf } from "./unsupported.js";

/**
 * @typedef {object} Source
 * @property {string} file From the project's root.
 * @property {string} text
 * @property {string} [owner] Its package, unless it is the user's own.
 * @property {string[]} imports As it names them, without `node:`.
 * @property {string[]} missing Why each import that will throw does so.
 */

export const SDK = fileURLToPath(new URL("..", import.meta.url));
export const OWN_LOCATION = /\b__dirname\b|\b__filename\b|\bimport\.meta\.(url|dirname|filename)\b/;

/** @param {string} file */
export const isOwnFile = (file) => !file.includes("node_modules/") && !resolve(file).startsWith(SDK);

/**
 * Where a file or folder seems to be, from inside the plugin.
 * @param {string} file
 */
export const pathInPlugin = (file) => `/plugin/${file.replace(/^.*?(?=node_modules\/)|^(\.\.\/)+/, "")}`;

/**
 * The scripts of which something is left in the bundle, but for the SDK's.
 * @param {import("esbuild").Metafile} metafile
 * @returns {Source[]}
 */
export function readSources({ inputs, outputs }) {
  return Object.entries(outputs["bundle.js"].inputs).flatMap(([file, { bytesInOutput }]) => {
    const isScript = /\.[cm]?[jt]sx?$/.test(file) && !/^\w+:|\*/.test(file);
    if (bytesInOutput === 0 || !isScript || resolve(file).startsWith(`${SDK}src`)) return [];
    const imports = inputs[file].imports.map(({ original = "" }) => original.replace("node:", ""));
    const missing = inputs[file].imports.flatMap(({ path }) => /^missing:(.*)/.exec(path)?.[1] ?? []);
    return {
      file,
      missing,
      text: readFileSync(file, "utf8"),
      owner: isOwnFile(file) ? undefined : packageOf(file),
      imports,
    };
  });
}

/**
 * No line moves, so stacks stay right.
 * @param {Source} source
 */
export function rewrite({ file, text, owner }) {
  // In code that runs on demand, esbuild waits for a module's top-level `await` only where an `import` names the module.
  const awaiting = owner ? text : text.replace(/^export \* from (["'][^"']+["'])/gm, "import $1; $&");
  return withOwnLocation(file, withPlainRequire(awaiting));
}

/**
 * esbuild bundles what `require` names only if the function has that name, and the module has not declared it.
 * @param {string} text
 */
function withPlainRequire(text) {
  if (!text.includes("createRequire(")) return text;
  const plain = text
    .replace(/[\w$.]*createRequire\(import\.meta\.url\)/g, "require")
    .replace(/^((?:const|let|var) [\w$]+ = )[\w$.]*createRequire\([^;\n]*\);$/gm, "$1require;");
  const aliases = plain.match(/(?<=\b(const|let|var) )[\w$]+(?= ?= ?require(;|$))/gm) ?? [];
  return plain
    .replace(/\b(const|let|var) require ?= ?require(?=;|$)/gm, "")
    .replace(/(?<![\w$.])[\w$]+(?=\()/g, (name) => (aliases.some((alias) => alias === name) ? "require" : name));
}

/**
 * Gives a script its own `__dirname` and `import.meta.url`.
 * @param {string} file
 * @param {string} text
 */
function withOwnLocation(file, text) {
  if (!OWN_LOCATION.test(text)) return text;
  const filename = pathInPlugin(file);
  /** @type {Record<string, string>} */
  const places = { filename, dirname: posix.dirname(filename), url: `file://${filename}` };
  const declarations = ["dirname", "filename"]
    .filter(
      (name) => text.includes(`__${name}`) && !new RegExp(`\\b__${name}\\s*=(?!=)|import .*\\b__${name}\\b`).test(text),
    )
    .map((name) => `var __${name} = ${JSON.stringify(places[name])};`);
  const rest = text
    .replace(/^#!.*/, "")
    .replace(/(?<!["'`])\bimport\.meta\.(url|dirname|filename)\b(?!["'`])/g, (_, name) => JSON.stringify(places[name]));
  return declarations.join("") + rest;
}

/**
 * The project's dependencies that a package may load by a computed name, as an ORM does its driver.
 * @param {Source[]} sources
 */
export function namedDependencies(sources) {
  const loaders = new Set(
    sources.filter(({ text }) => /(?<![\w.])require\([a-z_]/i.test(text)).map(({ owner }) => owner),
  );
  const names = sources
    .filter(({ owner }) => loaders.has(owner))
    .flatMap(({ text, owner, imports }) => {
      const strings = text.match(/(?<=["'])[\w@][\w./-]*(?=["'])/g) ?? [];
      return strings.filter((name) => dependencies.includes(name) && name !== owner && !imports.includes(name));
    });
  return [...new Set(names)].sort();
}
