// One plugin that uses a secret does the same on the fake host and, once it is built, on a real node.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { TestJob, TestNode } from "thallo/testing";

import { buildPlugin, newProject, root, startNode } from "../support/index.js";

const KEY = "the/key";
const PLUGIN = `
import { Buffer } from "node:buffer";
import { once } from "node:events";
import http from "node:http";

export function sign(ctx) {
  const padded = new TextEncoder().encode("aadéjà");
  const views = [padded.subarray(2), new DataView(padded.buffer, 2), new Uint16Array(padded.buffer, 2)];
  const all = ["déjà", Buffer.from("déjà"), padded.slice(2).buffer, ...views];
  return all.map((data) => ctx.hmac("KEY", "SHA-256", data)).map((mac) => mac instanceof Uint8Array && Buffer.from(mac).toString("hex"));
}

export function signNumber(ctx) {
  ctx.hmac("KEY", "sha256", 7);
}

export async function send(ctx, { library, url, isInBody }) {
  const key = process.env.KEY;
  const options = { method: "POST", headers: { authorization: "basic " + btoa("ada:" + key), "x-key": key } };
  const [target, body] = [url + "/?k=" + key, isInBody ? key : "hello"];
  if (library === "fetch") await fetch(target, { ...options, body });
  else (await once(http.request(target, options).end(body), "response"))[0].resume();
  return key === ctx.env("KEY") && key.startsWith("thallo_secret_");
}`;
const project = newProject({ "signer/plugin.js": PLUGIN });

/** Each gives `run(task, payload)`, which gives the job's error or result, and the requests that the server got. */
const HOSTS = {
  async "the fake host"() {
    const node = new TestNode().plugin("signer", await import(join(project, "signer/plugin.js")));
    node.secret("KEY", KEY).http(() => ({}));
    const url = "http://api.example.com";
    async function run(task, payload) {
      const report = await node.run(new TestJob({ ...payload, url }, { task }));
      return [report.error ?? report.result, report.requests.map((request) => [request.url.slice(url.length), request.headers])];
    }
    return { run, stop() {} };
  },

  async "a real node"() {
    const requests = [];
    const server = createServer((request, response) => {
      requests.push([request.url, request.headers]);
      response.end();
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    const url = `http://127.0.0.1:${server.address().port}`;
    const config = `[plugin.signer]\nhttp = ["${url}"]\nsecrets.KEY = { value = "${KEY}", http = ["${url}"] }`;
    const node = await startNode({ config, plugins: { signer: await buildPlugin(project, "signer") } });
    async function run(task, payload) {
      const job = await node.api("POST", "/v1/jobs?wait=2m", { task, payload: { ...payload, url }, max_attempts: 1 });
      return [job.error ?? job.result, requests.splice(0)];
    }
    return { run, stop: () => Promise.all([node.stop(), once(server.close(), "close")]) };
  },
};

for (const [name, start] of Object.entries(HOSTS)) {
  describe(`a secret on ${name}`, () => {
    let host;
    before(async () => (host = await start()));
    after(() => host?.stop());

    it("signs text and each kind of bytes", async () => {
      const [signatures] = await host.run("signer.sign");
      assert.deepEqual(signatures, Array(6).fill(createHmac("sha256", KEY).update("déjà").digest("hex")));
      assert.match((await host.run("signer.signNumber"))[0], /^Invalid: data to sign/);
    });

    for (const library of ["fetch", "node:http"]) {
      it(`goes with a request of ${library}`, async () => {
        const [result, [[target, headers]]] = await host.run("signer.send", { library });
        const seen = [result, target, headers["x-key"], headers.authorization];
        assert.deepEqual(seen, [true, "/?k=the%2Fkey", KEY, `Basic ${btoa(`ada:${KEY}`)}`]);
      });

      it(`is denied in the body of a request of ${library}`, async () => {
        const [error, requests] = await host.run("signer.send", { library, isInBody: true });
        assert.match(error.split("\n")[0], /the secret KEY is in a request's body/);
        assert.deepEqual(requests, []);
      });
    }
  });
}

it("has an example in the manual that sends its key and a signature", async () => {
  const [, code] = /^```js notify.js\n(.*?)^```/ms.exec(readFileSync(join(root, "docs/reference/javascript.md"), "utf8"));
  const { notify } = await import(join(newProject({ "notify.js": code }), "notify.js"));
  const node = new TestNode().secret("API_KEY", KEY).secret("SIGNING_KEY", Uint8Array.of(255)).http(() => ({}));
  const [{ headers, body }] = (await node.run(new TestJob({ paid: true }), notify)).requests;
  const signature = createHmac("sha256", Uint8Array.of(255)).update(body).digest("hex");
  assert.deepEqual([headers.authorization, headers["x-signature"]], [`Bearer ${KEY}`, signature]);
});
