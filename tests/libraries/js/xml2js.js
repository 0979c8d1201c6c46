// package: xml2js@0.6.2
// work: build XML, and parse it back
// plugin: data
// result: {"order": {"item": ["Tea", "Café"]}}
import xml2js from "xml2js";

export function run() {
  return xml2js.parseStringPromise(new xml2js.Builder().buildObject({ order: { item: ["Tea", "Café"] } }));
}
