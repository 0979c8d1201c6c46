// package: p-retry@7.1.1
// work: retry a function, with waits between
// plugin: utilities
// result: 3
import pRetry from "p-retry";

export function run() {
  return pRetry((attempt) => (attempt < 3 ? Promise.reject(new Error("not yet")) : attempt), { minTimeout: 10 });
}
