// package: nanoid@5.1.16
// work: make a thousand different ids
// plugin: utilities
// result: 1000
import { nanoid } from "nanoid";

export function run() {
  return new Set(Array.from({ length: 1000 }, () => nanoid())).size;
}
