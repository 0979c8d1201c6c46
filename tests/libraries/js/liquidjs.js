// package: liquidjs@10.31.1
// work: render a template with a date
// plugin: text
// result: "ADA: March 01"
import { Liquid } from "liquidjs";

export function run() {
  const values = { name: "Ada", due: "2026-03-01T12:00:00Z" };
  return new Liquid().parseAndRender('{{ name | upcase }}: {{ due | date: "%B %d" }}', values);
}
