// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { Worker, disconnect, fork, setupMaster, setupPrimary } = unavailable(
  "cluster",
  "it cannot start processes",
);
export const [isPrimary, isMaster, isWorker, workers] = [true, true, false, {}];

export default {
  Worker, disconnect, fork, setupMaster, setupPrimary, isPrimary, isMaster, isWorker, workers,
};
