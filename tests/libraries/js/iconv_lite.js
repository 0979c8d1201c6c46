// package: iconv-lite@0.7.4
// work: decode Shift JIS, and encode Windows-1252
// plugin: data
// result: ["日本", "80"]
import iconv from "iconv-lite";

export function run() {
  return [iconv.decode(Buffer.from("93fa967b", "hex"), "shift_jis"), iconv.encode("€", "win1252").toString("hex")];
}
