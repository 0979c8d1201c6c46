// package: markdown-it@15.2.2
// work: render Markdown, and find its links
// plugin: text
// result: "<p><em>See</em> <a href=\"https://example.com\">https://example.com</a></p>\n"
import MarkdownIt from "markdown-it";

export function run() {
  return new MarkdownIt({ linkify: true }).render("*See* https://example.com");
}
