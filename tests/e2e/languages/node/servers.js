// Starts the servers that the other files call, and prints what those need to know: node servers.js CERTIFICATE KEY

import crypto from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import zlib from "node:zlib";

const [cert, key] = process.argv.slice(2).map((file) => readFileSync(file, "utf8"));
const echo = (socket) => socket.on("error", () => {}).pipe(socket);

async function answer(request, response) {
  if (request.url === "/never") return;
  if (request.url === "/large") {
    response.writeHead(201, ["Set-Cookie", "a=1", "Set-Cookie", "b=2", "X-Twice", "1", "X-Twice", "2"]);
    return response.end(Buffer.alloc(2_000_000));
  }
  const { authorization, "x-note": note, "content-length": length } = request.headers;
  response.end(JSON.stringify([request.method, request.url, authorization, note, length, await text(request)]));
}

const servers = {
  echo: net.createServer({ allowHalfOpen: true }, echo),
  secureEcho: tls.createServer({ cert, key, allowHalfOpen: true, ALPNProtocols: ["echo"] }, echo),
  startTls: net.createServer({ allowHalfOpen: true }, (socket) => {
    socket.once("data", () => socket.write("GO", () => echo(new tls.TLSSocket(socket, { isServer: true, cert, key }))));
  }),
  raw: net.createServer((socket) =>
    socket.once("data", (head) => socket.end(decodeURIComponent(String(head).split(" ")[1].slice(1)))),
  ),
  http: http.createServer(answer),
  https: https.createServer({ cert, key }, answer),
  closed: net.createServer(),
};
const ports = {};
for (const [name, server] of Object.entries(servers)) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  ports[name] = server.address().port;
}
servers.closed.close();

function signer(type, options) {
  const { privateKey } = crypto.generateKeyPairSync(type, options);
  return {
    pem: privateKey.export({ type: "pkcs8", format: "pem" }),
    signature: crypto.sign("sha256", Buffer.from("text"), privateKey).toString("base64"),
  };
}

const keys = {
  rsa: signer("rsa", { modulusLength: 2048 }),
  p256: signer("ec", { namedCurve: "P-256" }),
  p521: signer("ec", { namedCurve: "P-521" }),
};
const compressors = { gzip: zlib.gzipSync, deflate: zlib.deflateSync, brotli: zlib.brotliCompressSync };
const compressed = Object.fromEntries(
  Object.entries(compressors).map(([name, compress]) => [
    name,
    compress("The information of the world. ").toString("base64"),
  ]),
);
console.log(JSON.stringify({ ports, keys, compressed, certificate: cert }));
