// package: js-yaml@5.6.1
// work: load a document with an anchor, and dump it
// plugin: data
// result: "a: 80\nb: 80\n"
import { dump, load } from "js-yaml";

export function run() {
  return dump(load("a: &port 80\nb: *port"));
}
