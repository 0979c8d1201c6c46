// package: rxjs@7.8.2
// work: batch a timer's events
// plugin: utilities
// result: [[0, 1], [2, 3]]
import { bufferCount, interval, lastValueFrom, take, toArray } from "rxjs";

export function run() {
  return lastValueFrom(interval(5).pipe(take(4), bufferCount(2), toArray()));
}
