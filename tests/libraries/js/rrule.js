// package: rrule@2.8.1
// work: expand a monthly rule across a change of the clocks
// plugin: dates
// result: ["2026-03-01T08:00:00.000Z", "2026-04-01T07:00:00.000Z"]
import rrule from "rrule";

export function run() {
  return rrule.rrulestr("DTSTART;TZID=Europe/Berlin:20260301T090000\nRRULE:FREQ=MONTHLY;COUNT=2").all();
}
