// Tells which parts of the bundled packages cannot run. They do not stop the build, since the plugin may never call them.

import { readFileSync } from "node:fs";

import { isOwnFile } from "./bundle.js";
import { MODULES, packageOf, WEBASSEMBLY } from "./unsupported.js";

/**
 * @param {{ code: string, files: string[], metafile: import("esbuild").Metafile }} bundle
 * @returns {string[]}
 */
export function findWarnings({ code, files, metafile }) {
  /** @type {Map<string, Set<string>>} Who needs each thing. */
  const users = new Map();
  const usesWasm = (/** @type {string} */ text) => /\bWebAssembly\.(instantiate|compile|Module\()/.test(text);
  const mayUseWasm = usesWasm(code);
  for (const file of files.filter((each) => isOwnFile(each) || each.includes("node_modules/"))) {
    const needed = metafile.inputs[file].imports
      .map(({ original = "" }) => original.replace("node:", ""))
      .filter((name) => MODULES[name]);
    if (mayUseWasm && usesWasm(readFileSync(file, "utf8"))) needed.push("WebAssembly");
    for (const name of needed)
      users.set(name, (users.get(name) ?? new Set()).add(isOwnFile(file) ? file : packageOf(file)));
  }
  return [...users].map(([name, who]) => {
    return `the parts of ${[...who].join(", ")} that use ${name} will fail if they are called: ${MODULES[name] ?? WEBASSEMBLY}`;
  });
}
