// package: redis@6.4.0
// work: a transaction, on a client that connects at the top level
// plugin: databases
// result: ["OK", 42]
// server: redis GET {id} -> 42
import { createClient } from "redis";

const cache = createClient({ url: process.env.REDIS_URL }).on("error", (error) => console.error(error));
await cache.connect();

export function run({ id }) {
  return cache.multi().set(id, 40).incrBy(id, 2).exec();
}
