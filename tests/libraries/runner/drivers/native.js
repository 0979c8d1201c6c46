// Runs one case on Node.js: a job for each line of stdin, and a line of stdout for each reply.

import dns from "node:dns";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const LOOPBACK = ["localhost", "127.0.0.1", "::1"];
const REPLY = "reply: ";

// A plugin's grants keep a library from its default host, and this does the same.
const lookup = dns.lookup;
Object.assign(dns, {
  /** @param {string} host @param {unknown[]} rest */
  lookup(host, ...rest) {
    if (!LOOPBACK.includes(host)) throw new Error(`a case may not reach ${host}`);
    return Reflect.apply(lookup, dns, [host, ...rest]);
  },
});

const { run } = await import(pathToFileURL(process.argv[2]).href);
let jobs = 0;
for await (const line of createInterface({ input: process.stdin })) {
  let reply;
  try {
    reply = { jobs: ++jobs, value: await run(JSON.parse(line)) };
  } catch (error) {
    reply = { error: error instanceof Error ? error.stack : String(error) };
  }
  console.log(`\n${REPLY}${JSON.stringify(reply)}`);
}
