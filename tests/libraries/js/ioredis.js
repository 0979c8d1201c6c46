// package: ioredis@6.2.0
// work: a transaction, and a read over TLS
// plugin: databases
// result: [[[null, "OK"], [null, 42]], "42"]
// server: redis GET {id} -> 42
import Redis from "ioredis";

const cache = new Redis(process.env.REDIS_URL);
const secure = new Redis(process.env.REDIS_TLS_URL);

export async function run({ id }) {
  const replies = await cache.multi().set(id, 40, "EX", 3600).incrby(id, 2).exec();
  return [replies, await secure.get(id)];
}
