// package: Intl
// work: format money, a date in a time zone and a plural; Unicode classes and `normalize`
// plugin: standard
// result: ["$1,234.50", "1.234,50\u00a0€", "29.03.2026, 03:30", "one", "Creme"]
export function run() {
  const time = new Date("2026-03-29T01:30:00Z");
  return [
    new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" }).format(1234.5),
    (1234.5).toLocaleString("de-DE", { style: "currency", currency: "EUR" }),
    new Intl.DateTimeFormat("de-DE", { dateStyle: "medium", timeStyle: "short", timeZone: "Europe/Berlin" }).format(time),
    new Intl.PluralRules("en").select(1),
    "Crème".normalize("NFD").replace(/\p{M}/gu, ""),
  ];
}
