// Tells which parts of the bundled packages cannot run. They do not stop the build, since the plugin may never call them.

import { existsSync, readFileSync } from "node:fs";

import { locate } from "../src/node/modules.js";
import { MODULES, NATIVE_ADDON, WEBASSEMBLY } from "./unsupported.js";

const UNAVAILABLE = /\{([\w\s,]+)\} =\s*unavailable\(\s*"(\w+)",\s*"([^"]+)"/g;

/** @param {import("./sources.js").Source[]} sources */
export function findWarnings(sources) {
  /** @type {Map<string, Set<string>>} Who needs each thing. */
  const users = new Map();
  for (const { file, text, owner, imports } of sources) {
    const needed = imports.filter((name) => Object.hasOwn(MODULES, name));
    const hasFallback = /typeof WebAssembly|\btry\s*\{[^}]{0,80}WebAssembly/.test(text);
    if (!hasFallback && /\bWebAssembly\.(instantiate|compile|Module\()/.test(text)) needed.push("WebAssembly");
    for (const name of needed) users.set(name, (users.get(name) ?? new Set()).add(owner ?? file));
  }
  const unsupported = [...users].map(([name, who]) => {
    return `the parts of ${[...who].join(", ")} that use ${name} will fail if they are called: ${MODULES[name] ?? WEBASSEMBLY}`;
  });
  // Libraries look for many packages that are not installed, and do without them.
  const missing = sources.flatMap(({ file, owner, missing: reasons }) =>
    reasons
      .filter((why) => !owner || why.includes(NATIVE_ADDON))
      .map((why) => `${owner ?? file} will fail if it needs this: ${why}`),
  );
  return [...unsupported, ...new Set(missing), ...findSurprises(sources.filter(({ owner }) => !owner))];
}

/**
 * What the user's own code counts on, and would miss only in a job.
 * @param {import("./sources.js").Source[]} own
 */
function findSurprises(own) {
  const notes = [];
  const settings = existsSync("tsconfig.json") ? readFileSync("tsconfig.json", "utf8") : "";
  if (/^[^/\n]*"emitDecoratorMetadata"\s*:\s*true/m.test(settings))
    notes.push("`emitDecoratorMetadata` has no effect, so give each decorator its type, as in `@Type(() => Date)`");
  for (const { file, text, imports } of own) {
    if (imports.some((name) => /^dotenv(\/|$)/.test(name)))
      notes.push(`${file} uses dotenv, but .env is not built in: put the variables in the plugin's \`env\` table`);
    for (const { module, name, reason } of imports.flatMap(unavailableFunctions)) {
      if (new RegExp(`\\b${name}\\(`).test(text))
        notes.push(`${file} will fail if it calls ${module}.${name}, which does not work in a plugin: ${reason}`);
    }
  }
  return [...new Set(notes)];
}

/**
 * The functions that one of Node's modules has only so that libraries load. They are read from the SDK's source.
 * @param {string} specifier
 */
function unavailableFunctions(specifier) {
  const file = locate(specifier);
  const declarations = file ? readFileSync(file, "utf8").matchAll(UNAVAILABLE) : [];
  return [...declarations].flatMap(([, names, module, reason]) =>
    (names.match(/\w+/g) ?? []).map((name) => ({ module, name, reason })),
  );
}
