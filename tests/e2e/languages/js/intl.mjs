// js.rs runs this in a plugin and on Node.js, and compares.

const LOCALES = ["en-US", "de-DE", "ja-JP"];
const ZONES = ["UTC", "America/New_York", "Asia/Kolkata", "Europe/Berlin", "Australia/Sydney"];
// The last two are on either side of a change of the clocks in Berlin.
const TIMES = ["1999-12-31T23:59:59.5Z", "2041-07-04T12:05:09Z", "2026-03-29T00:59:59Z", "2026-03-29T01:00:00Z"];
const OPTIONS = [
  {},
  { dateStyle: "full", timeStyle: "full" },
  { dateStyle: "short", timeStyle: "long" },
  { weekday: "long", month: "long", day: "numeric", year: "numeric", hour: "numeric", minute: "2-digit" },
  { month: "short", year: "2-digit" },
  { month: "long" },
  { era: "short", year: "numeric" },
  { hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" },
  { hour: "numeric", hourCycle: "h12" },
  { minute: "2-digit", second: "2-digit", fractionalSecondDigits: 2 },
];

export function intl() {
  const dates = LOCALES.flatMap((locale) =>
    ZONES.flatMap((timeZone) =>
      OPTIONS.flatMap((options) =>
        TIMES.map((time) => new Date(time).toLocaleString(locale, { ...options, timeZone })),
      ),
    ),
  );
  const others = LOCALES.flatMap((locale) => [
    (-1234567.891).toLocaleString(locale),
    new Intl.NumberFormat(locale, { style: "currency", currency: "EUR" }).format(1234.5),
    new Intl.RelativeTimeFormat(locale, { numeric: "auto" }).format(-1, "day"),
    new Intl.PluralRules(locale).select(1),
    new Intl.ListFormat(locale).format(["a", "b", "c"]),
  ]);
  const names = ["Zoe", "émile", "adam", "Adam", "a10", "a2", "_x", "Émile", "emile"];
  const sorted = [
    names.toSorted((a, b) => a.localeCompare(b)),
    names.toSorted(new Intl.Collator("en", { numeric: true }).compare),
  ];
  return [...dates, ...others, ...sorted];
}

export const unlisted = (ctx, locale) => (1.5).toLocaleString(locale);
