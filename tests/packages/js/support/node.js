// A Thallo node on a free loopback port, with a store of its own.
//
//     for (const store of STORES) {
//       describe(`on ${store}`, () => {
//         let node;
//         before(async () => (node = await startNode({ store, plugins: { math: "math" } })));
//         after(() => node.stop());
//       });
//     }

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";

import { root, Server, temporaryFolder } from "./process.js";
import { startRedis } from "./redis.js";

export const STORES = ["sqlite", "redis"];

export const binary = resolve(process.env.THALLO_BINARY ?? join(root, "target/debug/thallo"));

/** The environment, without the variables that would point a node or a client at somebody's real one. */
export const cleanEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("THALLO_")));

/**
 * Starts a node, and waits until it is ready.
 * @param {object} [options]
 * @param {string} [options.store] `"sqlite"`, `"redis"` for a new server, or the URL of a store that is running.
 * @param {string} [options.config] The text of thallo.toml.
 * @param {Record<string, string>} [options.plugins] For each name, a guest in target/guests/ or an absolute path.
 * @param {string} [options.token]
 * @param {number} [options.port] By default, any free one.
 * @param {Record<string, string>} [options.env] More variables, such as those that `config` reads.
 */
export async function startNode({ store = "sqlite", config = "", plugins = {}, token, port = 0, env = {} } = {}) {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "plugins"));
  writeFileSync(join(folder, "thallo.toml"), config);
  for (const [name, guest] of Object.entries(plugins)) {
    const file = isAbsolute(guest) ? guest : join(root, "target/guests", `${guest}.wasm`);
    copyFileSync(file, join(folder, "plugins", `${name}.wasm`));
  }
  const redis = store === "redis" ? await startRedis() : undefined;
  const storeUrl = redis?.url ?? (store === "sqlite" ? `sqlite:${join(folder, "thallo.db")}` : store);
  const variables = {
    ...cleanEnv,
    // The tests share one cache of compiled plugins, since a debug build compiles slowly.
    XDG_CACHE_HOME: join(root, "target/tmp/cache"),
    THALLO_STORE: storeUrl,
    ...(token && { THALLO_TOKEN: token }),
    ...env,
  };
  const server = new Server(binary, ["run", "--listen", `127.0.0.1:${port}`, "--log-format", "json"], {
    cwd: folder,
    env: variables,
  });
  let url;
  try {
    [url] = await server.logged(/(?<=the API are at )https?:\/\/127\.0\.0\.1:\d+(?=")/);
    await server.logged(/"message":"ready"/);
  } catch (error) {
    await Promise.all([server.stop(), redis?.stop()]);
    throw error;
  }

  return {
    url,
    token,
    folder,
    storeUrl,
    /** The node's process, with its `log`. */
    server,
    redis,

    /** Calls the HTTP API with no client in between, and gives the JSON of a successful answer. */
    async api(method, path, body) {
      const headers = token ? { authorization: `Bearer ${token}` } : {};
      const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
      if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${await response.text()}`);
      return response.json();
    },

    /** Runs a `thallo` command on this node's store, and gives what it prints. */
    command: (...args) => execFileSync(binary, args, { cwd: folder, env: variables, encoding: "utf8" }),

    /** Kills the node, and the Redis that was started for it. */
    async stop() {
      await server.stop();
      await redis?.stop();
    },
  };
}
