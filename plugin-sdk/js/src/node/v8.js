// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const {
  Deserializer, Serializer, deserialize, getHeapSnapshot, getHeapSpaceStatistics, getHeapStatistics, serialize,
  setFlagsFromString, writeHeapSnapshot,
} = unavailable("v8", "its engine is not V8");

export default {
  Deserializer, Serializer, deserialize, getHeapSnapshot, getHeapSpaceStatistics, getHeapStatistics, serialize,
  setFlagsFromString, writeHeapSnapshot,
};
