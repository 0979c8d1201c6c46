// The user's module. load.js imports this one with `import()`, so the bundle runs it only on demand.

import "./plugin-exports.js";

export * as plugin from "thallo-plugin";
