// Bundles the project's plugin, its packages and the parts of the SDK that they need into one script.

import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

import { BASIC_EXTENSIONS, findFeatures, globalsModule } from "./features.js";
import { intlModule } from "./intl.js";
import { origins } from "./origins.js";
import { resolver } from "./resolve.js";
import { exports, interfaceModule } from "./world.js";

/** @import { BuildOptions, Metafile, Plugin } from "esbuild" */

const SDK = fileURLToPath(new URL("..", import.meta.url));

/** What Node gives each CommonJS module. This `require` gets only the names that the build could not see. */
const PRELUDE = `((__filename, __dirname, require) => { "use strict";`;
const POSTLUDE = `})("/plugin/bundle.js", "/plugin", Object.assign(function require(name) {
  throw Object.assign(new Error("Cannot find module '" + name + "': a plugin has only the modules that it imports by name"), { code: "MODULE_NOT_FOUND" });
}, { cache: {} }));`;

/** @satisfies {BuildOptions} */
const OPTIONS = {
  entryPoints: [join(SDK, "src/entry.js")],
  bundle: true,
  // Only this format allows top-level `await`. The entry exports nothing, so the output is a script all the same.
  format: "esm",
  platform: "node",
  target: "es2024",
  banner: { js: PRELUDE },
  footer: { js: POSTLUDE },
  define: {
    "import.meta": JSON.stringify({
      url: "file:///plugin/bundle.js",
      filename: "/plugin/bundle.js",
      dirname: "/plugin",
    }),
  },
  supported: { "dynamic-import": false },
  keepNames: true,
  // Comments would count as mentions of features.
  minifyWhitespace: true,
  legalComments: "none",
  lineLimit: 500,
  // Nothing is written there, but the source map's paths start from it.
  outfile: "bundle.js",
  sourcemap: "external",
  sourcesContent: false,
  metafile: true,
  write: false,
  logLevel: "silent",
};

/** What the bundle mentions decides what goes into it, so this bundles again until nothing more is needed. */
export async function bundle() {
  /** @type {Set<string>} */
  const lenient = new Set();
  const packages = resolver(SDK, lenient);
  /** @type {string | undefined} */
  let intl;
  let needs = { globals: globalsModule([]), callCreateRequire: /** @type {string[]} */ ([]) };
  for (;;) {
    const plugins = [generated(needs.globals), plainRequire(needs.callCreateRequire), packages];
    const { outputFiles, metafile, warnings } = await buildLeniently(plugins, lenient);
    const [map, { text: code }] = outputFiles;
    const files = includedFiles(metafile);
    const ownCode = files
      .filter(isOwnFile)
      .map((file) => readFileSync(file, "utf8"))
      .join("\n");
    const features = findFeatures(code, ownCode);
    // Only the first bundle is searched for `Intl`, since each of its parts mentions the others.
    intl ??= intlModule(code, ownCode);
    const found = {
      globals: `${globalsModule(features)}\n${intl}`,
      callCreateRequire: [...new Set([...needs.callCreateRequire, ...importersOf("/src/node/module.js", metafile)])],
    };
    if (JSON.stringify(found) === JSON.stringify(needs)) {
      return {
        code,
        metafile,
        files,
        warnings,
        origins: origins(JSON.parse(map.text), SDK),
        extensions: [...BASIC_EXTENSIONS, ...features.flatMap(({ extension }) => extension ?? [])],
        interfaces: Object.keys(metafile.inputs).flatMap((input) => /^thallo:(.*@.*)/.exec(input)?.[1] ?? []),
      };
    }
    needs = found;
  }
}

/**
 * A library does not stop the build by importing a function of Node's that the SDK lacks, since it may never call it.
 * @param {Plugin[]} plugins
 * @param {Set<string>} lenient Gets the files that do so.
 */
async function buildLeniently(plugins, lenient) {
  try {
    return await build({ ...OPTIONS, plugins });
  } catch (error) {
    const { errors = [] } = /** @type {Partial<import("esbuild").BuildFailure>} */ (error);
    const lacking = errors.filter(({ text }) => /^No matching export in ".*src\/node\//.test(text));
    const files = lacking.flatMap(({ location }) =>
      location && !isOwnFile(location.file) ? resolve(location.file) : [],
    );
    if (files.length === 0) throw error;
    for (const file of files) lenient.add(file);
    return build({ ...OPTIONS, plugins });
  }
}

/** @param {string} file */
export const isOwnFile = (file) => !file.includes("node_modules/") && !resolve(file).startsWith(SDK);

/**
 * The files of which something is left in the bundle.
 * @param {Metafile} metafile
 */
function includedFiles(metafile) {
  const inputs = Object.entries(metafile.outputs["bundle.js"].inputs);
  return inputs
    .filter(([file, { bytesInOutput }]) => bytesInOutput > 0 && !/^(\w+:|<)|\*/.test(file))
    .map(([file]) => file);
}

/**
 * @param {string} ending Of a file's path.
 * @param {Metafile} metafile
 */
function importersOf(ending, metafile) {
  const importers = Object.entries(metafile.inputs).filter(([, { imports }]) =>
    imports.some(({ path }) => path.endsWith(ending)),
  );
  return importers.map(([file]) => file).filter((file) => !/^\w+:/.test(file));
}

/**
 * The modules that have no file.
 * @param {string} globals
 * @returns {Plugin}
 */
function generated(globals) {
  /** @type {Record<string, string>} */
  const sources = {
    "thallo-globals": globals,
    "thallo-exports": `export const signatures = ${JSON.stringify([...exports])};`,
  };
  return {
    name: "generated",
    setup(build) {
      build.onResolve({ filter: /^thallo$/ }, () => ({ path: join(SDK, "src/index.js") }));
      build.onResolve({ filter: /^thallo-plugin$/ }, async ({ kind }) => {
        const { path, errors } = await build.resolve("./plugin", { kind, resolveDir: resolve() });
        return errors.length > 0 ? { errors: [{ text: "the project has no plugin.js or plugin.ts" }] } : { path };
      });
      build.onResolve({ filter: /^(thallo:|wasi:|thallo-globals$|thallo-exports$)/ }, ({ path }) => ({
        path,
        namespace: "thallo",
      }));
      build.onLoad({ filter: /^/, namespace: "thallo" }, ({ path }) => {
        return { contents: sources[path] ?? interfaceModule(path), resolveDir: join(SDK, "src") };
      });
    },
  };
}

/**
 * esbuild bundles what `require` names only if the module has not declared that name itself.
 * @param {string[]} files ES modules that may do so with `createRequire`.
 * @returns {Plugin}
 */
function plainRequire(files) {
  return {
    name: "plain-require",
    setup(build) {
      for (const file of files) {
        const source = readFileSync(file, "utf8");
        const contents = source.replace(
          /\b(const|let|var) require = [\w.]*createRequire\(import\.meta\.url\)(?=;|$)/m,
          "",
        );
        const filter = new RegExp(`^${resolve(file).replace(/[^\w/-]/g, "\\$&")}$`);
        if (contents !== source) build.onLoad({ filter }, () => ({ contents, loader: "default" }));
      }
    },
  };
}
