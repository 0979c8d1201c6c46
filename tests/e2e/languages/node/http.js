import http from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { buffer, json, text } from "node:stream/consumers";

import { next, outcome, record } from "./common.js";

const host = "127.0.0.1";
const responseTo = (request) => new Promise((resolve, reject) => request.on("response", resolve).on("error", reject));

/** These go to the port of the `http` grant, and so through the node's own server. */
export async function requestsAreFramedAsInNode({ ports }) {
  const start = (options) => http.request(`http://user:p%40ss@${host}:${ports.http}/echo?q=1`, options);
  const streamed = start({ method: "put" });
  Readable.from(["a", "b"]).pipe(streamed);
  const waiting = start({ method: "POST", headers: { Expect: "100-continue", "Content-Length": 4 } });
  waiting.on("continue", () => waiting.end("body"));
  const requests = [
    streamed,
    waiting,
    start({ headers: { "X-Note": ["a", "b"] } }).end(),
    start({ method: "POST" }).end("é"),
  ];
  return Promise.all(requests.map(async (request) => json(await responseTo(request))));
}

export async function httpsGivesHeadersAndALargeBody({ ports }) {
  const response = await responseTo(https.get({ host, port: ports.https, path: "/large" }));
  const { "set-cookie": cookies, "x-twice": twice } = response.headers;
  return [
    response.statusCode,
    response.statusMessage,
    cookies,
    twice,
    (await buffer(response)).length,
    response.complete,
  ];
}

/** The rest go to a server of the `tcp` grant, which answers with the bytes that the path spells. */
const answering = ({ ports }, answer, options) =>
  http.request({ host, port: ports.raw, path: `/${encodeURIComponent(answer)}`, agent: false, ...options }).end();

export async function everyKindOfResponseEndsAsInNode(setup) {
  const answers = [
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi",
    "HTTP/1.0 200 OK\r\n\r\nuntil the end",
    "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    "HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n1\r\n!\r\n0\r\nSum: 3\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
    "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n",
    "nonsense\r\n",
    "",
  ];
  const seen = [];
  for (const answer of answers) {
    const request = answering(setup, answer);
    const [events, closed] = [record(request, "socket information response error close"), next(request, "close")];
    const body = await outcome(async () => {
      const response = await responseTo(request);
      return [await text(response), response.trailers];
    });
    await closed;
    seen.push([events, body]);
  }
  return seen;
}

export async function anAgentQueuesAndReusesConnections({ ports }) {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  const ask = async (method) => {
    const request = http.request({ host, port: ports.http, path: "/echo", agent, method }).end();
    await text(await responseTo(request));
    return request.socket;
  };
  const sockets = new Set([...(await Promise.all(["GET", "POST", "GET"].map(ask))), await ask("GET")]);
  agent.destroy();
  return sockets.size;
}

export async function moreRequestsThanTheNodeHasStreamsAllSucceed({ ports }) {
  const ask = async () => (await responseTo(http.get({ host, port: ports.http, path: "/echo" }))).resume().statusCode;
  return [...new Set(await Promise.all(Array.from({ length: 270 }, ask)))];
}

export async function aRequestCanBeStopped({ ports }) {
  const stop = async (options, act) => {
    const request = http.get({ host, port: ports.http, path: "/never", agent: false, ...options });
    const seen = record(request, "timeout abort error close");
    act?.(request);
    await next(request, "close");
    return seen;
  };
  return [
    await stop({ timeout: 20 }, (request) => request.on("timeout", () => request.destroy())),
    await stop({ signal: AbortSignal.timeout(20) }),
    await stop({}, (request) => request.destroy(Object.assign(new Error(), { code: "MINE" }))),
    await stop({ port: ports.closed }),
    [{ path: "/a b" }, { headers: { a: "1\r\nb: 2" } }, { protocol: "https:" }].map((options) =>
      outcome(() => http.request({ host, port: ports.http, ...options })),
    ),
  ];
}

export async function anUpgradeHandsOverTheSocket(setup) {
  const request = answering(
    setup,
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\nfirst bytes",
  );
  const [response, socket, head] = await new Promise((resolve) =>
    request.on("upgrade", (...values) => resolve(values)),
  );
  return [response.headers.upgrade, head + (await text(socket))];
}
