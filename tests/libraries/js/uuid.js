// package: uuid@14.0.3
// work: make ids of versions 4, 5 and 7
// plugin: utilities
// result: [4, "cfbff0d1-9375-5685-968c-48ce8b15ae17", 7]
import { v4, v5, v7, version } from "uuid";

export function run() {
  return [version(v4()), v5("example.com", v5.DNS), version(v7())];
}
