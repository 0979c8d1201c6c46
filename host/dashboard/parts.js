// What pages are made of.

import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { number, relative, splitError } from "./format.js";

/** @type {Record<State, Tone>} */
export const STATES = {
  running: "info",
  ready: "plain",
  scheduled: "plain",
  waiting: "plain",
  retrying: "warn",
  parked: "warn",
  dead: "bad",
  succeeded: "good",
  cancelled: "plain",
};
/** A browser lays out megabytes of text slowly. */
const MOST_CHARS = 100_000;

/**
 * @param {Child} title
 * @param {Child} [about]
 * @param {Child} [actions]
 */
export function heading(title, about, actions) {
  return h("header.heading", null, h("div", null, h("h1", null, title), about && h("p", null, about)), h("div.actions", null, actions));
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [aside]
 */
export function card(title, body, aside) {
  const head = h("header", null, h("h2", null, title), h("div.actions", null, aside));
  return h("section.card", { "data-key": title, "aria-label": title }, head, body);
}

/**
 * @param {string} title
 * @param {Child} advice
 * @param {string} [example]
 */
export function empty(title, advice, example) {
  return h("div.empty", null, h("strong", null, title), h("p", null, advice), example && h("pre", null, example));
}

/**
 * @param {Tone} tone
 * @param {string} label
 */
export function pill(tone, label) {
  return h(`span.pill.${tone}`, null, label);
}

/** @param {State} name */
export function state(name) {
  return pill(STATES[name], name);
}

/**
 * @param {string} page
 * @param {Query} query
 * @param {Child} label
 */
export function link(page, query, label) {
  return h("a", { href: withQuery(`#/${page}`, query) }, label);
}

/** @param {string} id */
export function jobLink(id) {
  return link("job", { id }, h("code.id", null, id));
}

/**
 * @param {string} label
 * @param {string} page
 * @param {Query} [query]
 */
export function linkButton(label, page, query) {
  return h("a.button", { href: withQuery(`#/${page}`, query) }, label);
}

/**
 * @param {string | null} at
 * @param {Status} status
 */
export function time(at, status) {
  return at && h("time", { datetime: at, title: at }, relative(at, status.now));
}

/** @param {string | null} whole */
export function digest(whole) {
  return whole && h("code", { title: whole }, whole.slice(0, 12));
}

/**
 * @param {number} done
 * @param {number} of
 * @param {string} label
 */
export function gauge(done, of, label) {
  const bar = h("progress", { value: done, max: of || 1, "aria-label": label });
  return h("span.gauge", null, bar, `${number(done)} / ${number(of)}`);
}

/**
 * What a job or a server wrote.
 * @param {string} content
 */
export function text(content) {
  const rest = content.length - MOST_CHARS;
  return [
    h("pre.text", { tabindex: 0 }, content.slice(0, MOST_CHARS)),
    rest > 0 && h("p.remark", null, `${number(rest)} more characters are not shown. \`thallo job show\` prints them all.`),
  ];
}

/**
 * The same, cut to a few lines.
 * @param {string | null | undefined} content
 */
export function excerpt(content) {
  return content && h("code.excerpt", null, content.slice(0, 400));
}

/**
 * A job's error in a list: only its first line, since a stack may follow.
 * @param {string | null | undefined} error
 */
export function errorExcerpt(error) {
  return excerpt(error && splitError(error).message);
}

/** @param {Record<string, Child>} entries Those without a value are left out. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return h("dl.facts", null, given.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));
}

/**
 * On a narrow screen each row becomes a block, and its cells show their headings.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {[heading: string, cell: (row: Row) => Child, style?: "number" | "wide" | "widest" | "buttons"][]} columns
 */
export function table(rows, key, columns) {
  const head = columns.map(([name, , style]) => h("th", { scope: "col", class: style }, h("span", null, name)));
  /** @param {Row} row */
  const cells = (row) => columns.map(([name, cell, style]) => h("td", { "data-label": name, class: style }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)));
  return h("div.table", null, h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)));
}

/** @param {Finding[]} findings */
export function findingList(findings) {
  const items = findings.map(({ key, tone, title, detail, actions }) =>
    h(`li.${tone}`, { "data-key": key },
      h("div", null, h("strong", null, title), detail && h("div.detail", null, detail)),
      h("div.actions", null, actions)));
  return h("ul.findings", null, items);
}
