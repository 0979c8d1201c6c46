// package: yaml@2.9.1
// work: edit a file and keep its comments
// plugin: data
// result: "port: 81 # public\n"
import { parseDocument } from "yaml";

export function run() {
  const document = parseDocument("port: 80 # public\n");
  document.set("port", 81);
  return String(document);
}
