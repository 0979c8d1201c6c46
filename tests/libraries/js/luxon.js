// package: luxon@3.7.2
// work: convert a time across a change to summer time, and format it in French
// plugin: dates
// result: ["2026-03-29T03:30:00.000+02:00", "29 mars 2026"]
import { DateTime } from "luxon";

export function run() {
  const time = DateTime.fromISO("2026-03-29T01:30:00Z").setZone("Europe/Berlin");
  return [time.toISO(), time.setLocale("fr").toLocaleString(DateTime.DATE_FULL)];
}
