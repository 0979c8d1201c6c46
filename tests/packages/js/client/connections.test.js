import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { describe, it } from "node:test";

import { UnexpectedAnswer, Unreachable } from "thallo/client";

import { listen, until } from "../support/index.js";
import { collect, patientClient, range, rejection } from "./common.js";

const BODY = `{"schedules":[{"name":"é😀"}],"next":null}`;
const LENGTH = Buffer.byteLength(BODY);
const PLAIN = `HTTP/1.1 200 OK\r\nContent-Length: ${LENGTH}\r\n\r\n${BODY}`;
/** A client of a server that calls `answer` with the socket of each request. */
async function serve(t, answer) {
  const sockets = [];
  const server = net.createServer((socket) => sockets.push(socket.on("data", () => answer(socket))));
  return { sockets, client: patientClient(`http://127.0.0.1:${await listen(t, server)}`, { retryFor: 0 }) };
}
const isAnswered = async (client) => assert.deepEqual(await collect(client.schedules()), [{ name: "é😀" }]);

describe("the client's connections", () => {
  it("are kept, until the server closes them", async (t) => {
    const { client, sockets } = await serve(t, (socket) => socket.write(PLAIN));
    await isAnswered(client);
    await isAnswered(client);
    assert.equal(sockets.length, 1);
    await once(sockets[0].end(), "close");
    await isAnswered(client);
    assert.equal(sockets.length, 2);
  });

  it("do not take part of an answer for the whole", async (t) => {
    for (const text of ["", "HTTP/1.1 200", PLAIN.replace(`${LENGTH}`, `${LENGTH + 1}`)]) {
      const { client } = await serve(t, (socket) => socket.end(text));
      assert.equal((await rejection(client.enqueue("a.b"), Unreachable, /cannot reach/)).mayHaveActed, true);
    }
  });

  it("give up at once on what is not HTTP", async (t) => {
    for (const text of ["SSH-2.0", "-ERR unknown command\r\n"]) {
      const { client } = await serve(t, (socket) => socket.write(text));
      await rejection(collect(client.schedules()), UnexpectedAnswer, /not answer in HTTP/);
    }
  });

  it("are not used again after an abort, and end with the client", async (t) => {
    const controller = new AbortController();
    const { client, sockets } = await serve(t, (socket) => (sockets.length > 1 ? socket.write(PLAIN) : controller.abort()));
    await assert.rejects(collect(client.schedules(controller)), { name: "AbortError" });
    await isAnswered(client);
    assert.equal(sockets.length, 2);
    await client.close();
    await until("all are closed", () => sockets.every(({ destroyed }) => destroyed));
  });

  it("stop reading events while the caller is behind, and lose none", async (t) => {
    const detail = "x".repeat(10_000);
    let [sent, isHeldUp] = [0, false];
    const server = http.createServer((_, response) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      const send = () => {
        // The sockets' own buffers hold a few megabytes.
        while (sent < 3000) {
          const isTaken = response.write(`data: ${JSON.stringify({ event: "tick", attempt: sent++, detail })}\n\n`);
          if ((isHeldUp = !isTaken)) return;
        }
      };
      response.on("drain", send).on("close", () => (sent = NaN));
      send();
    });
    const events = await patientClient(`http://127.0.0.1:${await listen(t, server)}`).events();
    let before;
    await until("the server is held up", () => before === (before = sent) && isHeldUp);
    assert.ok(sent < 3000);
    for (const n of range(3000)) assert.equal((await events.next()).value.attempt, n);
    await events.return();
    await until("the connection is closed", () => Number.isNaN(sent));
  });
});
