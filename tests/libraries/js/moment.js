// package: moment-timezone@0.6.6
// work: add a day across a change to summer time
// plugin: dates
// result: "2026-03-29T12:00:00+02:00"
import moment from "moment-timezone";

export function run() {
  return moment.tz("2026-03-28 12:00", "Europe/Berlin").add(1, "day").format();
}
