// `fetch`, with the plugin's `http` grant.

import { STATUS_CODES } from "unenv/node/internal/http/constants";
import { host } from "../host.js";
import { toHostError } from "../link.js";
import { isInJob, onJobEnd, watch } from "../loop.js";
import { Content, contents } from "./body.js";
import { defineGlobals } from "./define.js";
import { mayHaveBody, Request, Response, withHead } from "./messages.js";

/** @import { AbortSignal } from "./abort.js" */

const CHUNK = 256 << 10;
const REDIRECTS = [301, 302, 303, 307, 308];

/** How many requests and reads are waiting for the node. */
let waiting = 0;
let jobsEnded = 0;

/**
 * Code that wants only a status never reads the body, and a job has a limited number of streams.
 * So before each request, these take in what has come of such bodies, and close those that have ended.
 * @type {Set<() => void>}
 */
const unread = new Set();
const MAX_EARLY_CHUNKS = 16;

onJobEnd(() => {
  jobsEnded++;
  unread.clear();
  // They will never settle, so a library that limits its requests would count them for ever.
  if (waiting > 0) host.instance.retire();
  waiting = 0;
});

/**
 * @param {unknown} input
 * @param {Record<string, any>} [options]
 */
async function fetch(input, options) {
  // After an `await`, the stack no longer has the caller.
  const callSite = new TypeError();
  const request = new Request(input, options);
  const { method, url, signal, redirect } = request;
  const body = contents.has(request) ? await request.bytes() : new Uint8Array();
  signal.throwIfAborted();
  if (url.startsWith("data:")) return fromDataUrl(url);
  if (!isInJob()) return new Promise(() => {});

  for (const readEarly of unread) readEarly();
  const headers = [...request.headers];
  if (!request.headers.has("accept")) headers.push(["accept", "*/*"]);
  const id = host.calls.startDownload(
    { method, url, headers, body },
    redirect === "follow" ? "follow-as-browser" : "manual",
  );
  await readable(id, signal, host.calls.cancel);
  const download = orTypeError(() => host.calls.finish(id).val, callSite);

  const { status } = download.head;
  const isRefused = redirect === "error" && REDIRECTS.includes(status);
  const hasBody = !isRefused && method !== "HEAD" && mayHaveBody(status);
  if (!hasBody) host.streams.close(download.body);
  if (isRefused) throw new TypeError(`fetch failed: the server answered ${status}, and \`redirect\` is "error"`);
  const response = new Response(hasBody ? streamContent(download.body, signal, callSite) : null, {
    headers: download.head.headers.map(([name, value]) => [name, toByteString(value)]),
  });
  const statusText = Reflect.get(STATUS_CODES, status) ?? "";
  return withHead(response, {
    status,
    statusText,
    url: download.head.url,
    redirected: download.redirected,
    type: "basic",
  });
}

/**
 * @param {number} id
 * @param {AbortSignal} signal
 * @param {TypeError} callSite
 */
function streamContent(id, signal, callSite) {
  const job = jobsEnded;
  /** @type {Uint8Array[]} An empty one is the end. */
  const early = [];
  const close = () => (unread.delete(readEarly), host.streams.close(id));

  function readEarly() {
    try {
      for (let chunk; early.length < MAX_EARLY_CHUNKS && (chunk = host.streams.read(id, CHUNK));) {
        early.push(chunk);
        if (chunk.length === 0) return close();
      }
    } catch {
      // The stream keeps its error for whoever reads the body.
      unread.delete(readEarly);
    }
  }

  async function read() {
    // The node has closed the stream by then, which would look like the body's end.
    if (job !== jobsEnded) throw new TypeError("this response's job has ended: read a body before the handler returns");
    unread.delete(readEarly);
    if (signal.aborted) close();
    signal.throwIfAborted();
    let chunk = early.shift();
    while (!(chunk ??= orTypeError(() => host.streams.read(id, CHUNK), callSite))) await readable(id, signal, close);
    return chunk.length > 0 ? chunk : void close();
  }

  unread.add(readEarly);
  return new Content({ read, cancel: close });
}

/**
 * @param {number} id
 * @param {AbortSignal} signal
 * @param {(id: number) => void} stop
 * @returns {Promise<void>}
 */
function readable(id, signal, stop) {
  return new Promise((resolve, reject) => {
    const watcher = watch(id, () => (end(), resolve()));
    const abort = () => (end(), stop(id), reject(signal.reason));
    const end = () => (watcher.close(), signal.removeEventListener("abort", abort), waiting--);
    watcher.readable = true;
    signal.addEventListener("abort", abort);
    waiting++;
  });
}

/**
 * `fetch` fails with a `TypeError`. Here its message has the reason, and its `cause` is the node's error.
 * @template T
 * @param {() => T} call
 * @param {TypeError} callSite
 */
function orTypeError(call, callSite) {
  try {
    return call();
  } catch (/** @type {any} */ thrown) {
    const cause = thrown.payload?.tag ? toHostError(thrown) : thrown;
    const error = new TypeError(`fetch failed: ${cause.message}`, { cause });
    cause.stack = String(cause);
    error.stack = callSite.stack?.replace(/.*/, () => String(error));
    throw error;
  }
}

/**
 * A header's value has one character for each of its bytes.
 * @param {string} text
 */
function toByteString(text) {
  return /^[ -~]*$/.test(text) ? text : String.fromCharCode(...new TextEncoder().encode(text));
}

/** @param {string} url */
function fromDataUrl(url) {
  const [, type, isBase64, data = ""] = /^data:([^,]*?)(;base64)?,([^#]*)/i.exec(url) ?? [];
  if (type === undefined) throw new TypeError("fetch failed: a `data:` URL needs a comma");
  const binary = data.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  const bytes = isBase64 ? Uint8Array.fromBase64(binary) : Uint8Array.from(binary, (letter) => letter.charCodeAt(0));
  return new Response(bytes, { statusText: "OK", headers: { "content-type": type || "text/plain;charset=US-ASCII" } });
}

defineGlobals({ fetch });
