// package: dayjs@1.11.23
// work: convert a time to another zone
// plugin: dates
// result: "2026-07-01T05:00:00-04:00"
import dayjs from "dayjs";
import timezone from "dayjs/plugin/timezone.js";
import utc from "dayjs/plugin/utc.js";

dayjs.extend(utc);
dayjs.extend(timezone);

export function run() {
  return dayjs("2026-07-01T09:00:00Z").tz("America/New_York").format();
}
