// Checks a request of `ctx.http` or `fetch` and follows its redirects, as a node does.

import { Failed, Invalid } from "../src/errors.js";
import { hasPlaceholder } from "./secrets.js";

/** @import { Sent, Servers } from "./servers.js" */

const MAX_REDIRECTS = 10;
const NODES_HEADERS =
  /^((proxy-)?connection|host|http2-settings|keep-alive|proxy-auth(enticate|orization)|transfer-encoding|upgrade)$/;
const BODY_HEADERS = /^content-(encoding|type)$/;
/** Any other header may be a credential, and does not follow a redirect to another origin. */
const HARMLESS_HEADERS =
  /^(accept(-encoding|-language)?|content-(encoding|type)|range|trace(parent|state)|user-agent)$/;

export const REDIRECTS = [301, 302, 303, 307, 308];

/**
 * Gives the last reply.
 * @param {Servers} servers
 * @param {Sent} first
 * @param {"follow" | "follow-as-browser" | "manual"} redirects A browser also follows a POST's 301 or 302.
 */
export function send(servers, first, redirects) {
  let request = checked(first);
  for (let followed = 0; followed <= MAX_REDIRECTS; followed++) {
    const reply = servers.http(request);
    const location = reply.headers.find(([name]) => name === "location")?.[1];
    const isMovedPost = reply.status <= 302 && request.method === "POST";
    const mayFollow = redirects === "follow-as-browser" || (redirects === "follow" && !isMovedPost);
    const isFollowed = mayFollow && REDIRECTS.includes(reply.status);
    if (!isFollowed || location === undefined) return { ...reply, url: request.url, redirected: followed > 0 };
    const becomesGet = isMovedPost || (reply.status === 303 && request.method !== "HEAD");
    const headers = request.headers.filter(([name, value]) => !hasPlaceholder(servers.secrets, name, value));
    request = redirected({ ...request, headers }, location, becomesGet);
  }
  throw new Failed(`HTTP to ${new URL(request.url).origin}: more than ${MAX_REDIRECTS} redirects`);
}

/**
 * The headers have been through `Headers`, which checks them and puts their names in lower case.
 * @param {Sent} request
 */
function checked(request) {
  const taken = request.headers.find(([name]) => NODES_HEADERS.test(name));
  if (taken) throw new Invalid(`the header \`${taken[0]}\` is the node's to set`);
  const spoiled = request.headers.find(([, value]) => /[^\t\x20-\x7e\x80-\uffff]/.test(value));
  if (spoiled) throw new Invalid(`the header \`${spoiled[0]}\` has a control character`);
  const method = request.method.toUpperCase();
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(method)) throw new Invalid(`${JSON.stringify(method)} is not an HTTP method`);
  if (!URL.canParse(request.url)) {
    throw new Invalid(`the URL does not parse${request.url.includes("://") ? "" : ": relative URL without a base"}`);
  }
  const url = new URL(request.url);
  if (!isHttp(url)) throw new Invalid("the URL starts with neither http:// nor https://");
  if (url.username || url.password) {
    throw new Invalid("the URL holds credentials; send them in an `authorization` header");
  }
  return { ...request, method };
}

/**
 * @param {Sent} request
 * @param {string} location
 * @param {boolean} becomesGet
 * @returns {Sent}
 */
function redirected(request, location, becomesGet) {
  const { origin } = new URL(request.url);
  const next = URL.canParse(location, request.url) ? new URL(location, request.url) : undefined;
  if (!next || !isHttp(next)) throw new Failed(`HTTP to ${origin}: it redirects to no HTTP URL`);
  const headers = request.headers
    .filter(([name]) => next.origin === origin || HARMLESS_HEADERS.test(name))
    .filter(([name]) => !becomesGet || !BODY_HEADERS.test(name));
  return { ...request, url: next.href, headers, ...(becomesGet && { method: "GET", body: new Uint8Array() }) };
}

/** @param {URL} url */
function isHttp({ protocol }) {
  return protocol === "http:" || protocol === "https:";
}
