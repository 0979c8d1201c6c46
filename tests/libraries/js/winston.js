// package: winston@3.19.0
// work: log to the console, and as JSON to a stream
// plugin: logs
// result: {"level": "info", "id": "{id}", "message": "billed"}
import { once } from "node:events";
import { PassThrough } from "node:stream";
import winston from "winston";

export async function run({ id }) {
  const stream = new PassThrough();
  const written = once(stream, "data");
  const transports = [new winston.transports.Console(), new winston.transports.Stream({ stream })];
  winston.createLogger({ transports }).info("billed", { id });
  return JSON.parse(String(await written));
}
