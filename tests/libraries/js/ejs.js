// package: ejs@7.0.2
// work: render a template
// plugin: text
// result: "<li>Tea &amp; cake</li>"
import ejs from "ejs";

export function run() {
  return ejs.render("<% for (const item of items) { %><li><%= item %></li><% } %>", { items: ["Tea & cake"] });
}
