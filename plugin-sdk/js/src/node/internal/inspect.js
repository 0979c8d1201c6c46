// `inspect` and `format` are Node's own code, from node-inspect-extracted. It is slow to load and seldom used.

/** @type {any} */
let loaded;

function load() {
  // It copies the methods of `Atomics`, which the engine lacks, and calls none of them.
  const lacksAtomics = !("Atomics" in globalThis);
  if (lacksAtomics) Reflect.set(globalThis, "Atomics", {});
  loaded = require("node-inspect-extracted");
  if (lacksAtomics) Reflect.deleteProperty(globalThis, "Atomics");
  return loaded;
}

/** @type {(name: string) => (...values: any[]) => string} */
const lazy =
  (name) =>
  (...values) =>
    (loaded ?? load())[name](...values);

export const format = lazy("format");
export const formatWithOptions = lazy("formatWithOptions");
export const stripVTControlCharacters = lazy("stripVTControlCharacters");
export const inspect = Object.assign(lazy("inspect"), { custom: Symbol.for("nodejs.util.inspect.custom") });

for (const name of ["colors", "defaultOptions", "styles"]) {
  Object.defineProperty(inspect, name, {
    get: () => (loaded ?? load()).inspect[name],
    set(value) {
      (loaded ?? load()).inspect[name] = value;
    },
  });
}
