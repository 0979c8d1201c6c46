// Crawls one site: each page is a job, and each link that is new becomes another.

import { Parser } from "htmlparser2";
import { Fatal } from "thallo";

/** @import { Context } from "thallo" */

/** A page that is found again within this time is not fetched again. */
const FRESH_FOR = 60 * 60 * 1000;

/**
 * Starts a crawl, which follows at most `depth` links in a row.
 * @param {Context} ctx
 * @param {{ url: string, depth?: number }} start
 */
export default async function start(ctx, { url, depth = 5 }) {
  const first = parse(url);
  if (!first) throw new Fatal(`${JSON.stringify(url)} is not a URL`);
  await visit(ctx, first.href, depth);
}

/**
 * Visits a page's links, and returns its status and title.
 * @param {Context} ctx
 * @param {{ url: string, depth: number }} page
 */
export async function page(ctx, { url, depth }) {
  const response = await fetch(url, { redirect: "manual" });
  const { status, headers } = response;
  if (status === 429 || status >= 500) throw new Error(`the server answered ${status}`);

  const isHtml = response.ok && headers.get("content-type")?.startsWith("text/html");
  const { title, links } = read(isHtml ? await response.text() : "");
  // A redirect counts as a link, so that its target too is fetched only once.
  links.push(headers.get("location") ?? url);

  const { origin } = new URL(url);
  const targets = links.map((link) => parse(link, url)).filter((link) => link?.origin === origin);
  for (const target of new Set(targets.map(String))) {
    if (depth > 0 && target !== url) await visit(ctx, target, depth - 1);
  }
  return { url, status, title };
}

/**
 * @param {Context} ctx
 * @param {string} url
 * @param {number} depth
 */
async function visit(ctx, url, depth) {
  const options = { unique: await key(url), uniqueFor: FRESH_FOR, maxAttempts: 5, timeout: 30_000 };
  ctx.enqueue(".page", { url, depth }, options);
}

/**
 * A URL can be longer than a key may be.
 * @param {string} url
 */
async function key(url) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(url));
  return btoa(String.fromCharCode(...new Uint8Array(digest)));
}

/**
 * @param {string} link
 * @param {string} [base]
 */
function parse(link, base) {
  try {
    const url = new URL(link, base);
    url.hash = "";
    return url;
  } catch {
    return undefined;
  }
}

/** @param {string} html */
function read(html) {
  /** @type {string[]} */
  const links = [];
  let [title, inTitle] = ["", false];
  const parser = new Parser({
    onopentag(name, { href }) {
      inTitle = name === "title" && !title;
      if (name === "a" && href) links.push(href);
    },
    ontext(text) {
      if (inTitle) title += text;
    },
    onclosetag() {
      inTitle = false;
    },
  });
  parser.end(html);
  return { title: title.trim(), links };
}
