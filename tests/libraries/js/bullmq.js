// package: bullmq@6.9.0 ioredis@6.2.0
// work: add a job to a BullMQ worker's queue
// plugin: orms
// result: "{id}"
// server: redis HGET bull:mail:{id} name -> welcome
import { Queue } from "bullmq";
import Redis from "ioredis";

const queue = new Queue("mail", { connection: new Redis(process.env.REDIS_URL) });

export async function run({ id }) {
  return (await queue.add("welcome", { user: 42 }, { jobId: id })).id;
}
