// package: semver@7.8.6
// work: find the newest version in a range
// plugin: utilities
// result: "1.10.0"
import semver from "semver";

export function run() {
  return semver.maxSatisfying(["1.2.0", "1.10.0", "2.0.0"], "^1.1");
}
