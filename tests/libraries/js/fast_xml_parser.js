// package: fast-xml-parser@5.12.2
// work: parse XML
// plugin: data
// result: {"order": {"item": ["Tea", "Café"]}}
import { XMLParser } from "fast-xml-parser";

export function run() {
  return new XMLParser().parse("<order><item>Tea</item><item>Café</item></order>");
}
