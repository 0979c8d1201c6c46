// package: cron-parser@5.10.7
// work: find a pattern's next time in a time zone
// plugin: dates
// result: "2026-03-02T08:00:00.000Z"
import { CronExpressionParser } from "cron-parser";

export function run() {
  const options = { currentDate: "2026-02-28T00:00:00Z", tz: "Europe/Berlin" };
  return CronExpressionParser.parse("0 9 * * 1-5", options).next().toISOString();
}
