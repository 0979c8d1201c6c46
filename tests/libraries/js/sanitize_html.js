// package: sanitize-html@2.17.5
// work: clean HTML
// plugin: text
// result: "<b>Hello</b> there"
import sanitizeHtml from "sanitize-html";

export function run() {
  return sanitizeHtml('<b class="x">Hello</b> <blink>there</blink>');
}
