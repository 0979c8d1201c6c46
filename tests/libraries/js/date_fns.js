// package: date-fns@4.4.0
// work: add business days, and format in German
// plugin: dates
// result: "Dienstag, 3. März 2026"
import { addBusinessDays, format, parseISO } from "date-fns";
import { de } from "date-fns/locale/de";

export function run() {
  return format(addBusinessDays(parseISO("2026-02-27"), 2), "PPPP", { locale: de });
}
