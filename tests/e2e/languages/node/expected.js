// Prints what Node.js itself sees: node expected.js PAYLOAD

import { observe } from "./index.js";

process.stdout.write(JSON.stringify(await observe(undefined, JSON.parse(process.argv[2]))), () => process.exit());
