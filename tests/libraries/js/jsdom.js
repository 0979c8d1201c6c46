// package: jsdom@29.1.1
// work: query a page's DOM
// result: "Café"
// fails: jsdom cannot run -> it needs a second JavaScript context. Use cheerio.
import { JSDOM } from "jsdom";

export function run() {
  return new JSDOM('<p class="lead">Caf&eacute;</p>').window.document.querySelector("p.lead").textContent;
}
