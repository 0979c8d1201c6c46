// package: handlebars@4.7.10
// work: compile and render a template with a helper
// plugin: text
// result: "Dear Ada &amp; Co: 4.00 5.50 "
import Handlebars from "handlebars";

Handlebars.registerHelper("money", (amount) => amount.toFixed(2));

export function run() {
  const template = Handlebars.compile("Dear {{name}}: {{#each amounts}}{{money this}} {{/each}}");
  return template({ name: "Ada & Co", amounts: [4, 5.5] });
}
