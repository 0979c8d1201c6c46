// package: marked@18.4.4
// work: render Markdown
// plugin: text
// result: "<h1>Café</h1>\n<p><strong>«bold»</strong> and <del>gone</del></p>\n"
import { marked } from "marked";

export function run() {
  return marked.parse("# Café\n\n**«bold»** and ~~gone~~");
}
