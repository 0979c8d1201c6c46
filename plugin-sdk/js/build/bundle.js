// Bundles the project's plugin, its packages and the parts of the SDK that they need into one script.

import { join, resolve } from "node:path";

import { build } from "esbuild";

import { BASIC_EXTENSIONS, findFeatures, globalsModule } from "./features.js";
import { intlModule } from "./intl.js";
import { origins } from "./origins.js";
import { resolver } from "./resolve.js";
import { isOwnFile, namedDependencies, readSources, rewrite, SDK } from "./sources.js";
import { exports, interfaceModule } from "./world.js";

/** @import { BuildOptions, Plugin } from "esbuild" */

/** @satisfies {BuildOptions} */
const OPTIONS = {
  entryPoints: [join(SDK, "src/entry.js")],
  bundle: true,
  // Only this format allows top-level `await`. The entry exports nothing, so the output is a script all the same.
  format: "esm",
  platform: "node",
  target: "es2024",
  banner: { js: `(() => { "use strict";` },
  footer: { js: "})();" },
  supported: { "dynamic-import": false, "import-meta": false },
  logOverride: { "empty-import-meta": "silent" },
  loader: { ".css": "empty" },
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

/** What the bundle has decides what else it needs, so this bundles again until nothing more is found. */
export async function bundle() {
  /** @type {Set<string>} */
  const lenient = new Set();
  const packages = resolver(SDK, lenient);
  /** @type {Map<string, string>} */
  const rewritten = new Map();
  /** @type {string | undefined} */
  let intl;
  let modules = { globals: globalsModule([]), named: "" };
  for (;;) {
    const plugins = [generated(modules), replaced(rewritten), packages];
    const { outputFiles, metafile, warnings } = await buildLeniently(plugins, lenient);
    const [map, { text: code }] = outputFiles;
    const sources = readSources(metafile);
    const ownCode = sources.flatMap(({ owner, text }) => (owner ? [] : text)).join("\n");
    // esbuild breaks long lines, also inside strings.
    const unbroken = code.replace(/\\\n|(?<=\W)\n|\n(?=\W)/g, "");
    const features = findFeatures(unbroken, ownCode);
    // Only the first bundle is searched for `Intl`, since each of its parts mentions the others.
    intl ??= intlModule(unbroken, ownCode);
    const named = namedDependencies(sources).map((name) => `named.set("${name}", () => require("${name}"));`);
    const needed = { globals: `${globalsModule(features)}\n${intl}`, named: named.join("\n") };
    const changed = sources.filter((source) => !rewritten.has(resolve(source.file)) && rewrite(source) !== source.text);
    if (changed.length === 0 && JSON.stringify(needed) === JSON.stringify(modules)) {
      return {
        code,
        sources,
        warnings,
        origins: origins(JSON.parse(map.text), SDK),
        extensions: [...BASIC_EXTENSIONS, ...features.flatMap(({ extension }) => extension ?? [])],
        interfaces: Object.keys(metafile.inputs).flatMap((input) => /^thallo:(.*@.*)/.exec(input)?.[1] ?? []),
        bundlePluginAlone: (/** @type {string} */ sdkSource) => bundlePluginAlone(sdkSource, plugins),
      };
    }
    for (const source of changed) rewritten.set(resolve(source.file), rewrite(source));
    modules = needed;
  }
}

/**
 * The user's module with its imports, as a module that is to be read and not run.
 * @param {string} sdkSource Stands in for the module `thallo`.
 * @param {Plugin[]} plugins
 */
async function bundlePluginAlone(sdkSource, plugins) {
  /** @type {Plugin} */
  const standIn = {
    name: "stand-in",
    setup(build) {
      build.onResolve({ filter: /^thallo$/ }, ({ path }) => ({ path, namespace: "stand-in" }));
      build.onLoad({ filter: /^/, namespace: "stand-in" }, () => ({ contents: sdkSource, resolveDir: SDK }));
    },
  };
  const readable = { banner: {}, footer: {}, keepNames: false, minifyWhitespace: false, lineLimit: 0, sourcemap: false };
  const entry = { entryPoints: ["thallo-plugin"], charset: /** @type {const} */ ("utf8") };
  const { outputFiles } = await build({ ...OPTIONS, ...readable, ...entry, plugins: [standIn, ...plugins] });
  return outputFiles[0].text;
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

/**
 * The modules that have no file.
 * @param {{ globals: string, named: string }} modules
 * @returns {Plugin}
 */
function generated({ globals, named }) {
  /** @type {Record<string, string>} */
  const sources = {
    "thallo-globals": globals,
    "thallo-named": `import { named } from ${JSON.stringify(join(SDK, "src/require.js"))};\n${named}`,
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
      build.onResolve({ filter: /^(thallo:|wasi:|thallo-(globals|named|exports)$)/ }, ({ path }) => ({
        path,
        namespace: "thallo",
      }));
      build.onLoad({ filter: /^/, namespace: "thallo" }, ({ path }) => {
        return {
          contents: sources[path] ?? interfaceModule(path),
          resolveDir: path === "thallo-named" ? resolve() : join(SDK, "src"),
        };
      });
    },
  };
}

/**
 * @param {Map<string, string>} texts What to bundle in place of each of these files.
 * @returns {Plugin}
 */
function replaced(texts) {
  return {
    name: "replaced",
    setup(build) {
      const filter = new RegExp(
        `^(${[...texts.keys()].map((path) => path.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|")})$`,
      );
      build.onLoad({ filter, namespace: "file" }, ({ path }) => ({ contents: texts.get(path), loader: "default" }));
    },
  };
}
