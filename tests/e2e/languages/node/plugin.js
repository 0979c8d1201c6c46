// The tasks of node.rs. All but `observe` show what only a plugin does.

import { writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import zlib from "node:zlib";

import { next } from "./common.js";

export { observe } from "./index.js";

const host = "127.0.0.1";
const counts = { jobs: 0, connections: 0, reactions: 0 };
let pooled;

/** Connects again after a pause, as ioredis does. */
function keepConnected(port) {
  counts.connections++;
  pooled = net.connect(port, host).on("close", () => setTimeout(keepConnected, 60_000, port));
}

export async function ask(_ctx, { ports, waits }) {
  counts.jobs++;
  if (!pooled) keepConnected(ports.echo);
  pooled.write("ping");
  return { ...counts, reply: waits ? String(await next(pooled, "data")) : null };
}

export const idle = () => ++counts.jobs;

export async function abandon(_ctx, { ports }) {
  counts.jobs++;
  const react = () => counts.reactions++;
  const request = http.get({ host, port: ports.http, path: "/never" }).on("error", react).on("close", react);
  await next(request, "finish");
}

export async function trespass(_ctx, { port }) {
  process.stdout.write("one line, ");
  process.stdout.write("and the rest\nof it");
  const attempts = [
    async () => Promise.reject(await next(net.connect(port, host), "error")),
    async () => writeFileSync("/elsewhere/file", ""),
    async () => net.createServer(),
    async () => zlib.brotliCompressSync(""),
    async () => Promise.reject(await next(new WebSocket(`ws://${host}:${port}`), "error")),
  ];
  return Promise.all(attempts.map((attempt) => attempt().catch((error) => error.message)));
}
