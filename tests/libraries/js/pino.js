// package: pino@10.4.0
// work: log to standard output, and as redacted JSON to a stream
// plugin: logs
// result: {"level": 30, "id": "{id}", "card": "[Redacted]", "msg": "billed"}
import pino from "pino";

const log = pino();

export function run({ id }) {
  log.info({ id }, "billing");
  const lines = [];
  const audit = pino({ base: null, timestamp: false, redact: ["card"] }, { write: (line) => lines.push(line) });
  audit.info({ id, card: "4242" }, "billed");
  return JSON.parse(lines[0]);
}
