import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import { describe, it } from "node:test";
import { inspect } from "node:util";

import { Client, JobDead, Unauthorized, Unavailable, UnexpectedAnswer, Unreachable } from "thallo/client";

import { freePort, listen, spoilFirstChange, startNode, startProxy, temporaryFolder } from "../support/index.js";
import { collect, idleQueue, patientClient, rejection, TOKEN, useNode } from "./common.js";

describe("a client that cannot do its work", () => {
  const shared = useNode();
  const everyCall = (client) => [
    client.enqueue("a.b"),
    client.enqueueAll([{ task: "a.b" }, { task: "a.b" }]),
    client.job("a"),
    collect(client.jobs()),
    client.result("a"),
    client.cancel("a"),
    client.retry("a"),
    client.delete("a"),
    client.signal("a", "go"),
    collect(client.schedules()),
    client.schedule("a"),
    client.setSchedule("a", { cron: "@daily", job: { task: "a.b" } }),
    client.deleteSchedule("a"),
    client.pauseSchedule("a"),
    client.runSchedule("a"),
    client.events(),
  ];
  const allReject = (client, ...expected) => Promise.all(everyCall(client).map((call) => rejection(call, ...expected)));

  it("gives up on a node that is down, and says that nothing was done", async () => {
    const url = `http://127.0.0.1:${await freePort()}`;
    const errors = await allReject(new Client(url, { retryFor: 50 }), Unreachable, new RegExp(`${url}.*ECONNREFUSED`));
    assert.ok(errors.every((error) => !error.mayHaveActed && error.cause.code === "ECONNREFUSED"));
    await rejection(new Client(url).result("a", { timeout: 50 }), Unreachable);
  });

  it("gives up on a server that says nothing", async (t) => {
    const url = `http://127.0.0.1:${await listen(t, net.createServer())}`;
    await rejection(new Client(url, { timeout: 50, retryFor: 0 }).enqueue("a.b"), Unreachable, /within 50 ms/);
  });

  it("reaches a node that starts while it retries", async (t) => {
    const port = await freePort();
    const call = patientClient(`http://127.0.0.1:${port}`).enqueue("math.add", { a: 1, b: 1 });
    const node = await startNode({ port, token: TOKEN, plugins: { math: "math" } });
    t.after(() => node.stop());
    assert.equal(await (await call).result(), 2);
  });

  it("stops retrying when its signal aborts, with the signal's reason", async () => {
    const client = patientClient(`http://127.0.0.1:${await freePort()}`);
    await assert.rejects(client.job("a", { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
    await assert.rejects(client.enqueue("a.b", 1, { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
    await assert.rejects(client.enqueueAll([{ task: "a.b" }], { signal: AbortSignal.abort() }), { name: "AbortError" });
    await client.close();
  });

  it("reports a wrong token at once, and never prints it", async (t) => {
    const proxy = await startProxy(t, shared.node.url);
    const client = patientClient(proxy.url, { token: "a-wrong-secret" });
    const errors = await allReject(client, Unauthorized, /token/);
    assert.equal(proxy.requests.length, errors.length);
    assert.doesNotMatch(inspect([client, errors], { depth: null, showHidden: true }), /a-wrong-secret/);
  });

  it("keeps a payload out of a printed error", async () => {
    const handle = await shared.client.enqueue("math.add", { card: "4242-4242" });
    const error = await rejection(handle.result(), JobDead);
    assert.equal(error.job.payload.card, "4242-4242");
    assert.doesNotMatch(inspect(error) + JSON.stringify(error), /4242-4242/);
  });

  it("retries what a busy node or a gateway answers, and not what a full store does", async (t) => {
    const failing = async (status, code) => {
      const text = code ? JSON.stringify({ error: { code, message: "why" } }) : "<html>";
      const proxy = await startProxy(t, shared.node.url, spoilFirstChange((it) => it.answer(status, text)));
      return patientClient(proxy.url).enqueue("a.b", 1, { queue: idleQueue() });
    };
    for (const answer of [[503, "busy"], [503, "not_ready"], [503, "store_unavailable"], [502], [504], [429]]) {
      assert.equal((await failing(...answer)).duplicate, false);
    }
    assert.equal((await rejection(failing(503, "store_refused"), Unavailable, /why/)).code, "store_refused");
  });

  it("does not take another server's answer for Thallo's", async (t) => {
    for (const [status, text] of [[200, "<html>"], [200, "{}"], [200, "null"], [302, ""], [404, "no"], [500, "oops"]]) {
      const proxy = await startProxy(t, shared.node.url, (exchange) => exchange.answer(status, text));
      await allReject(patientClient(proxy.url), UnexpectedAnswer, new RegExp(`${proxy.url}.* ${status} `));
    }
    const echo = await startProxy(t, shared.node.url, (it) => it.answer(200, it.headers.authorization));
    assert.ok(!inspect(await rejection(patientClient(echo.url).job("a"), UnexpectedAnswer)).includes(TOKEN));
    await allReject(patientClient(`${shared.node.url}/v1`), UnexpectedAnswer, /no such route/);
    const port = await listen(t, net.createServer((socket) => socket.end("-ERR unknown command\r\n")));
    await rejection(patientClient(`http://127.0.0.1:${port}`).job("a"), UnexpectedAnswer, /not answer in HTTP/);
  });

  it("trusts a private authority only if `tls` names it, and keeps the URL's path", async (t) => {
    const cwd = temporaryFolder();
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test";
    execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], { cwd, stdio: "pipe" });
    const [key, cert] = ["key", "cert"].map((file) => readFileSync(join(cwd, file)));
    const answer = ({ url }, response) => response.end(url === "/jobs/v1/schedules" ? `{"schedules":[],"next":null}` : url);
    const url = `https://127.0.0.1:${await listen(t, https.createServer({ key, cert }, answer))}/jobs/`;
    const error = await rejection(patientClient(url, { retryFor: 0 }).enqueue("a.b"), Unreachable, /certificate/);
    assert.equal(error.mayHaveActed, false);
    assert.deepEqual(await collect(patientClient(url, { tls: { ca: cert } }).schedules()), []);
    const otherName = patientClient(url.replace("127.0.0.1", "localhost"), { tls: { ca: cert }, retryFor: 0 });
    await rejection(collect(otherName.schedules()), Unreachable, /does not match certificate/);
  });

  it("refuses wrong settings without repeating them", () => {
    const url = shared.node.url;
    for (const settings of [
      ["localhost:1/secret"],
      ["redis://:secret@localhost"],
      ["http://app:secret@localhost:1"],
      [`${url}?token=secret`],
      [url, { token: "sec\nret" }],
      [url, { timeout: 0 }],
      [url, { retryFor: 120_000 }],
      [url, { tokn: "secret" }],
    ]) {
      assert.throws(() => new Client(...settings), (error) => error instanceof TypeError && !/secret/.test(inspect(error)));
    }
  });
});
