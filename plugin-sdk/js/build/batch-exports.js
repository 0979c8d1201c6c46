// Finds the batch handlers among the exports that top-level code did not reach during the build.
//
// A node must know its batch tasks when the plugin loads, and these exports have no value to look at. So this reads their
// declarations. It does so in a bundle, where esbuild has resolved every import, renaming and re-export, removed the
// types, and given each top-level variable a name and a statement of its own.

import { join } from "node:path";

import { SDK } from "./sources.js";

const [BATCH, RAW] = ["THALLO_BATCH", "THALLO_RAW"];

/** Stands in for the module `thallo`, so that the uses of its two wrappers can be found by name. */
const MARKED_SDK = `
  export * from ${JSON.stringify(join(SDK, "src/index.js"))};
  function ${BATCH}() {}
  function ${RAW}() {}
  export { ${BATCH} as batch, ${RAW} as raw };`;

/** Any mention of `batch` but its declaration and its entry in the module's namespace. */
const BATCH_USE = new RegExp(`(?<!function |\\bbatch: \\(\\) => )\\b${BATCH}\\b`, "g");
const SPACE = String.raw`(?:\s|/\*.*?\*/|//.*\n)*`;
/** What may stand before a handler without changing its kind. */
const BEFORE_HANDLER = new RegExp(`^${SPACE}(${RAW}\\(${SPACE})?`);
const FUNCTION_OR_LITERAL = /^((async )?(function\b|\([^()]*\) =>)|class\b|["'`\d])/;
const VARIABLE = /^[\p{ID_Continue}$]+(?=\s*\)?;)/u;

/**
 * Throws if it cannot tell.
 * @param {string[]} unreached The names of the exports that have no value.
 * @param {Awaited<ReturnType<typeof import("./bundle.js").bundle>>} bundled
 */
export async function findBatchExports(unreached, { sources, bundlePluginAlone }) {
  if (unreached.length === 0 || !sources.some(({ text }) => /\bbatch\b/.test(text))) return [];
  const code = await bundlePluginAlone(MARKED_SDK);
  const origins = new Map(exportedVariables(code).map(([name, variable]) => [name, findOrigin(code, variable)]));
  const unknown = unreached.filter((name) => origins.get(name) === undefined);
  const explainedUses = new Set([...origins.values()].flatMap((origin) => (origin?.isBatch ? origin.variable : [])));
  // An export such as `withRetries(send)` is an ordinary handler if no call of `batch` is left that it could come from.
  if (unknown.length > 0 && (code.match(BATCH_USE)?.length ?? 0) > explainedUses.size) {
    const names = new Intl.ListFormat("en", { type: "disjunction" }).format(unknown.map((name) => `\`${name}\``));
    throw new Error(
      `the build cannot tell whether ${names} is a batch handler, because top-level code stopped before it. ` +
        "Call `batch` only where you export its result, as in `export const index = batch(...)`, " +
        "or move the export above the code that stops",
    );
  }
  return unreached.filter((name) => origins.get(name)?.isBatch);
}

/**
 * The name of each export, with the variable behind it.
 * @param {string} code
 * @returns {[string, string][]}
 */
function exportedVariables(code) {
  const clause = /^export \{([^}]*)\};\s*$(?![^])/m.exec(code)?.[1] ?? "";
  const entries = clause.matchAll(/([^\s,]+)(?: as "?([^\s,"]+)"?)?/g);
  return Array.from(entries, ([, variable, name = variable]) => [name, variable]);
}

/**
 * The variable whose declaration makes this one's value, or `undefined` if only running the code would show what it is.
 * @param {string} code
 * @param {string} variable
 * @param {string[]} seen The variables that have led here.
 * @returns {{ variable: string, isBatch: boolean } | undefined}
 */
function findOrigin(code, variable, seen = []) {
  const name = variable.replaceAll("$", "\\$");
  if (new RegExp(`^(async )?function ${name}\\(`, "m").test(code)) return { variable, isBatch: false };
  const assignments = [...code.matchAll(new RegExp(`^ *(var )?${name} = `, "gm"))];
  if (assignments.length !== 1 || seen.includes(variable)) return undefined;
  const value = code.slice(assignments[0].index + assignments[0][0].length).replace(BEFORE_HANDLER, "");
  if (value.startsWith(`${BATCH}(`)) return { variable, isBatch: true };
  if (FUNCTION_OR_LITERAL.test(value)) return { variable, isBatch: false };
  const other = VARIABLE.exec(value)?.[0];
  return other === undefined ? undefined : findOrigin(code, other, [...seen, variable]);
}
