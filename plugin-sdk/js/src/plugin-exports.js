// Runs just before the user's module, so that the names of its exports are known even if its top-level code throws.

import { setExports } from "./load.js";
import { plugin } from "./plugin.js";

setExports(() => plugin);
