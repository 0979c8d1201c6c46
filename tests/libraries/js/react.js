// package: react-dom@19.3.1 react@19.3.1
// work: render a mail's HTML
// plugin: text
// result: "<p class=\"lead\">Dear Ada &amp; Co</p>"
import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";

const Greeting = ({ name }) => createElement("p", { className: "lead" }, `Dear ${name}`);

export function run() {
  return renderToStaticMarkup(createElement(Greeting, { name: "Ada & Co" }));
}
