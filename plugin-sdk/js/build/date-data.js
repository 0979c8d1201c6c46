// Takes a locale's date patterns and names from the ICU library inside Node.js, by formatting sample dates.
// FormatJS has a `DateTimeFormat` too, but on this engine it takes about a second to start for each locale.

import { CHOICES, DATE_FIELDS, dateKey, joinedKey, styleKey, TIME_FIELDS, timeKey } from "../src/intl/date-patterns.js";

/** @import { DateData, Options } from "../src/intl/date-patterns.js" */

/** Between them they show padding, the hour cycle, and which form of a name is used. */
const SAMPLES = [Date.UTC(2001, 1, 3, 4, 5, 6), Date.UTC(2012, 8, 19, 0, 45, 56), Date.UTC(2012, 2, 19, 19)];

/** @type {(length: number, time: (value: number) => number) => number[]} */
const times = (length, time) => Array.from({ length }, (_, value) => time(value));
const HOURS = times(24, (hour) => Date.UTC(2001, 0, 1, hour));

/** @type {Record<string, number[]>} A time for each value of a field. */
const VALUES = {
  era: [Date.UTC(-100, 0), 0],
  month: times(12, (month) => Date.UTC(2001, month, 3)),
  day: times(31, (day) => Date.UTC(2001, 0, day + 1)),
  weekday: times(7, (day) => Date.UTC(2001, 6, day + 1)),
  hour: HOURS,
  dayPeriod: HOURS,
  minute: times(60, (minute) => minute * 60_000),
  second: times(60, (second) => second * 1000),
};

/**
 * Every way to give or leave out these options.
 * @param {string[]} names
 * @returns {Options[]}
 */
function combinations([name, ...rest]) {
  if (!name) return [{}];
  return combinations(rest).flatMap((options) =>
    [undefined, ...CHOICES[name]].map((choice) => ({ ...options, [name]: choice })),
  );
}

/** @type {(format: Intl.DateTimeFormat, time: number, field: string) => string} */
const textOf = (format, time, field) => format.formatToParts(time).find(({ type }) => type === field)?.value ?? "";

/**
 * @param {string} locale
 * @param {string[]} zoneNames
 * @returns {DateData}
 */
export function dateData(locale, zoneNames) {
  const formatWith = (/** @type {Options} */ options) =>
    new Intl.DateTimeFormat(locale, { calendar: "gregory", numberingSystem: "latn", timeZone: "UTC", ...options });
  /** @type {string[][]} */
  const tables = [];
  /** @type {Map<string, number>} */
  const indices = new Map();
  /** @type {(key: string, fill: () => string[]) => number} */
  const tableFor = (key, fill) => indices.get(key) ?? (indices.set(key, tables.length), tables.push(fill()) - 1);

  /** @param {Options} options */
  function pattern(options) {
    const format = formatWith(options);
    const samples = SAMPLES.map((time) => format.formatToParts(time));
    const parts = samples[0].map(({ type, value }, index) => {
      if (type === "literal") return value.replaceAll("\u202f", " ");
      if (type === "year") return value.length === 2 ? "{shortYear}" : "{year}";
      if (!VALUES[type]) return `{${type}}`;
      const key = [type, ...samples.map((sample) => sample[index]?.value)].join();
      return `{${type}:${tableFor(key, () => VALUES[type].map((time) => textOf(format, time, type)))}}`;
    });
    return parts.join("");
  }

  /** @type {Record<string, string>} */
  const patterns = { [timeKey({ timeZoneName: "short" })]: "{timeZoneName}" };
  const clock = { hour: "numeric", minute: "numeric" };
  const clockPattern = pattern(clock);
  for (const options of combinations(DATE_FIELDS).filter(({ era, weekday }) => !(era && weekday))) {
    const [date, joined] = [pattern(options), pattern({ ...options, ...clock })];
    patterns[dateKey(options)] = date;
    patterns[joinedKey(options)] = joined.includes(clockPattern)
      ? joined.replace(clockPattern, "{time}")
      : `${date} {time}`;
  }
  for (const options of combinations([...TIME_FIELDS, "hourCycle"]).filter((each) =>
    TIME_FIELDS.some((field) => each[field]),
  )) {
    for (const timeZoneName of [undefined, "short"])
      patterns[timeKey({ ...options, timeZoneName })] = pattern({ ...options, timeZoneName });
  }
  for (const options of combinations(["dateStyle", "timeStyle", "hourCycle"]))
    patterns[styleKey(options)] = pattern(options);

  /** @type {DateData["zones"]} */
  const zones = {};
  for (const timeZone of zoneNames) {
    for (const [offset, names] of namesOf(timeZone, formatWith))
      (zones[timeZone] ??= {})[offset] = tableFor(names.join(), () => names);
  }
  const { numberingSystem, hourCycle = "h23" } = new Intl.DateTimeFormat(locale, { hour: "numeric" }).resolvedOptions();
  return {
    patterns,
    tables,
    zones,
    numberingSystem,
    hourCycle,
    digits: times(10, Number).map((digit) => digit.toLocaleString("en", { numberingSystem })),
    decimal: formatWith({ second: "numeric", fractionalSecondDigits: 1 }).format(0).at(-2) ?? ".",
    gmt: textOf(formatWith({ timeZone: "Etc/GMT-3", timeZoneName: "shortOffset" }), 0, "timeZoneName").split("+")[0],
  };
}

/**
 * The short and long name that a zone has in this year's winter and summer, by its offset then.
 * @param {string} timeZone
 * @param {(options: Options) => Intl.DateTimeFormat} formatWith
 * @returns {[number, string[]][]}
 */
function namesOf(timeZone, formatWith) {
  try {
    const formats = ["short", "long"].map((timeZoneName) => formatWith({ timeZone, timeZoneName, hour: "numeric" }));
    const offsets = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    return [0, 6].map((month) => {
      const time = Date.UTC(new Date().getUTCFullYear(), month, 15);
      const [, sign = "+", hours = 0, minutes = 0] =
        /([+-])(\d+):(\d+)/.exec(textOf(offsets, time, "timeZoneName")) ?? [];
      return [
        Number(sign + (Number(hours) * 3600 + Number(minutes) * 60)),
        formats.map((format) => textOf(format, time, "timeZoneName")),
      ];
    });
  } catch {
    // The zone is newer than this Node.js, so its offset will stand for its name.
    return [];
  }
}
