// Bundles a project's plugin with the SDK, and makes a component of that: node build.js FOLDER OUTPUT
// `thallo plugin build` runs it in the project's root. FOLDER is for its own files.

import { readFile, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { dirname, join, resolve } from "node:path";
import { argv, exit } from "node:process";
import { fileURLToPath } from "node:url";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

const sdk = dirname(fileURLToPath(import.meta.url));
const [folder, output] = argv.slice(2);
const bundle = resolve(folder, "bundle.js");

/** Gives the bundle and its source map. esbuild has printed the errors if there are any. */
async function link() {
  const { outputFiles } = await build({
    entryPoints: [join(sdk, "src/entry.js")],
    alias: { thallo: join(sdk, "src/index.js"), "thallo-plugin": "./plugin" },
    external: ["thallo:*"],
    bundle: true,
    format: "esm",
    // The engine has the web's APIs, but no DOM and nothing of Node.js.
    platform: "browser",
    conditions: ["worker", "module"],
    target: "es2022",
    // Nothing is written there, but the source map's paths start from it.
    outfile: "bundle.js",
    sourcemap: "external",
    write: false,
  }).catch(() => exit(1));
  const [map, code] = outputFiles;
  return { code: code.text, map: new SourceMap(JSON.parse(map.text)) };
}

/**
 * Where each line came from, for stack traces. The SDK's own lines have no origin.
 * @param {string} code
 * @param {SourceMap} map
 * @returns {import("./src/report.js").Origins}
 */
function origins(code, map) {
  const files = map.payload.sources;
  const indices = new Map(files.map((file, index) => [resolve(file).startsWith(sdk) ? "" : file, index]));
  return {
    files,
    lines: code.split("\n").map((line, number) => {
      const entry = map.findEntry(number, line.length - line.trimStart().length);
      if (!("originalSource" in entry)) return 0;
      const file = indices.get(entry.originalSource);
      return file === undefined ? 0 : [file, entry.originalLine + 1];
    }),
  };
}

const { code, map } = await link();
await writeFile(bundle, `${code}\nglobalThis.thalloOrigins = ${JSON.stringify(origins(code, map))};\n`);
try {
  // As text, since `witPath` is read through a WASI shim whose newer versions show it no files.
  const witWorld = await readFile(join(sdk, "wit/plugin.wit"), "utf8");
  const inputs = { sourcePath: bundle, witWorld };
  const { component } = await componentize({ ...inputs, disableFeatures: ["fetch-event"] });
  await writeFile(output, component);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  exit(1);
}
