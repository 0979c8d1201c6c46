// package: cheerio@1.2.0
// work: select links from a page
// plugin: text
// result: [["/a", "Café"]]
import * as cheerio from "cheerio";

export function run() {
  const $ = cheerio.load('<ul><li class="new"><a href="/a">Caf&eacute;</a><li><a href="/b">Tea</a></ul>');
  return [...$("li.new > a")].map((link) => [$(link).attr("href"), $(link).text()]);
}
