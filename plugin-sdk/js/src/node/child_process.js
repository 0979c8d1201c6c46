// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { ChildProcess, exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } = unavailable(
  "child_process",
  "it cannot start programs",
);

export default { ChildProcess, exec, execFile, execFileSync, execSync, fork, spawn, spawnSync };
