// package: csv-parse@7.0.3
// work: parse a stream of records
// plugin: data
// result: [{"name": "Zoë, Ltd", "total": 9.5}]
import { Readable } from "node:stream";
import { parse } from "csv-parse";

export function run() {
  return Readable.from(['name,total\n"Zoë, ', 'Ltd",9.5\n']).pipe(parse({ columns: true, cast: true })).toArray();
}
