// Tells which parts of the bundled packages cannot run. They do not stop the build, since the plugin may never call them.

import { MODULES, NATIVE_ADDON, WEBASSEMBLY } from "./unsupported.js";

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
  return [...unsupported, ...new Set(missing)];
}
