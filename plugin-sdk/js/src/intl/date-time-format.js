// `Intl.DateTimeFormat` and the `toLocale` methods of dates, in the Gregorian calendar.

import { CHOICES, DATE_FIELDS, dateKey, joinedKey, styleKey, TIME_FIELDS, timeKey } from "./date-patterns.js";
import { chooseLocale, supportedLocalesOf } from "./locales.js";
import { findZone, zoneNames } from "./time-zones.js";

/** @import { DateData, Options } from "./date-patterns.js" */

const DATE = { year: "numeric", month: "numeric", day: "numeric" };
const TIME = { hour: "numeric", minute: "numeric", second: "numeric" };

/** @type {Record<string, DateData>} By locale. The build fills it. */
export const dateData = {};

/** @type {Record<string, (local: Date) => number>} A field's value, as an index into its table. */
const INDICES = {
  era: (local) => Number(local.getUTCFullYear() > 0),
  month: (local) => local.getUTCMonth(),
  day: (local) => local.getUTCDate() - 1,
  weekday: (local) => local.getUTCDay(),
  hour: (local) => local.getUTCHours(),
  dayPeriod: (local) => local.getUTCHours(),
  minute: (local) => local.getUTCMinutes(),
  second: (local) => local.getUTCSeconds(),
};

class Format {
  #data;
  #zone;
  /** @type {Options} */
  #options;
  /** Text, a field's name and its table's index, over and over. */
  #pieces;

  /**
   * @param {unknown} [locales]
   * @param {Options} [given]
   */
  constructor(locales, given = {}) {
    const [locale, extension] = chooseLocale(locales);
    const keyword = (/** @type {string} */ key) => new RegExp(`-${key}-(\\w+)`).exec(extension)?.[1];
    const data = (this.#data = dateData[locale]);
    const calendar = given.calendar ?? keyword("ca") ?? "gregory";
    if (!/^(gregory|iso8601)$/.test(calendar))
      throw new RangeError(`a plugin has only the Gregorian calendar, not ${calendar}`);
    this.#zone = findZone(String(given.timeZone ?? "UTC"));
    const options = checked(withDefaults(given, [...DATE_FIELDS, ...TIME_FIELDS], DATE));
    options.hourCycle =
      given.hour12 === undefined ? (options.hourCycle ?? keyword("hc")) : given.hour12 ? "h12" : "h23";
    this.#pieces = findPattern(data, options).split(/{(\w+):?(\d*)}/);

    const numberingSystem = (given.numberingSystem ?? keyword("nu")) === "latn" ? "latn" : data.numberingSystem;
    const { hourCycle = data.hourCycle, ...fields } = options;
    const clock = options.hour || options.timeStyle ? { hourCycle, hour12: hourCycle < "h2" } : {};
    this.#options = { locale, calendar, numberingSystem, timeZone: this.#zone.name, ...clock, ...fields };
  }

  static supportedLocalesOf = supportedLocalesOf;

  resolvedOptions() {
    return { ...this.#options };
  }

  /** @returns {(date?: Date | number) => string} */
  get format() {
    return (date) => this.formatToParts(date).reduce((text, part) => text + part.value, "");
  }

  /**
   * Unlike ICU's, it repeats what the two have in common.
   * @param {Date | number} start
   * @param {Date | number} end
   */
  formatRange(start, end) {
    return [...new Set([start, end].map(this.format))].join(" – ");
  }

  /** @param {Date | number} [date] */
  formatToParts(date = Date.now()) {
    const time = new Date(Number(date)).getTime();
    if (Number.isNaN(time)) throw new RangeError("Invalid time value");
    const offset = this.#zone.offsetAt(time);
    const local = new Date(time + offset * 1000);
    const parts = [];
    for (let index = 0; index < this.#pieces.length; index += 3) {
      const [literal, field, table] = this.#pieces.slice(index, index + 3);
      if (literal) parts.push({ type: "literal", value: literal });
      if (!field) break;
      let value = table ? this.#data.tables[Number(table)][INDICES[field](local)] : this.#compute(field, local, offset);
      if (this.#options.numberingSystem !== "latn")
        value = value.replace(/\d/g, (digit) => this.#data.digits[Number(digit)]);
      parts.push({ type: field === "shortYear" ? "year" : field, value });
    }
    return parts;
  }

  /**
   * @param {string} field
   * @param {Date} local
   * @param {number} offset
   */
  #compute(field, local, offset) {
    const { fractionalSecondDigits, timeStyle, timeZoneName = timeStyle === "full" ? "long" : "short" } = this.#options;
    if (field === "fractionalSecond") return pad(local.getUTCMilliseconds(), 3).slice(0, fractionalSecondDigits);
    const year = local.getUTCFullYear() > 0 ? local.getUTCFullYear() : 1 - local.getUTCFullYear();
    if (field !== "timeZoneName") return field === "shortYear" ? pad(year % 100, 2) : String(year);

    const isLong = timeZoneName.startsWith("long");
    const names = timeZoneName.endsWith("Offset")
      ? undefined
      : this.#data.tables[this.#data.zones[this.#zone.name]?.[offset]];
    if (names) return names[Number(isLong)];
    const minutes = Math.floor(Math.abs(offset) / 60);
    const digits =
      pad(Math.floor(minutes / 60), isLong ? 2 : 1) + (isLong || minutes % 60 ? `:${pad(minutes % 60, 2)}` : "");
    return this.#data.gmt + (offset === 0 ? "" : (offset < 0 ? "-" : "+") + digits);
  }
}

/** @type {(value: number, length: number) => string} */
const pad = (value, length) => String(value).padStart(length, "0");

/**
 * Adds `defaults` unless a style or one of `fields` is asked for.
 * @param {Options} options
 * @param {string[]} fields
 * @param {Options} defaults
 */
function withDefaults(options, fields, defaults) {
  const isGiven = [...fields, "dateStyle", "timeStyle"].some(
    (field) => field !== "era" && options[field] !== undefined,
  );
  return isGiven ? options : { ...options, ...defaults };
}

/** @param {Options} given */
function checked(given) {
  /** @type {Options} */
  const options = {};
  for (const [name, choices] of Object.entries({ ...CHOICES, fractionalSecondDigits: [1, 2, 3] })) {
    if (given[name] === undefined) continue;
    options[name] = choices.find((choice) => String(choice) === String(given[name]));
    if (!options[name])
      throw new RangeError(`Value ${given[name]} out of range for Intl.DateTimeFormat options property ${name}`);
  }
  const field = [...DATE_FIELDS, ...TIME_FIELDS, "timeZoneName"].find((name) => options[name]);
  if (field && (options.dateStyle || options.timeStyle))
    throw new TypeError(`Can't set option ${field} when a style is used`);
  return options;
}

/**
 * @param {DateData} data
 * @param {Options} options
 */
function findPattern({ patterns, decimal }, options) {
  if (options.dateStyle || options.timeStyle) return patterns[styleKey(options)];
  const date = { ...options, era: options.weekday ? undefined : options.era };
  const hasClock = TIME_FIELDS.some((field) => options[field]);
  if (!hasClock && !options.timeZoneName) return patterns[dateKey(date)];
  let time = patterns[timeKey(hasClock ? options : { timeZoneName: options.timeZoneName })];
  if (options.fractionalSecondDigits) time = time.replace(/{second:\d+}/, `$&${decimal}{fractionalSecond}`);
  return patterns[joinedKey(date)].replace("{time}", time);
}

// It can be called without `new`.
Reflect.set(Intl, "DateTimeFormat", new Proxy(Format, { apply: (_, __, values) => Reflect.construct(Format, values) }));

Reflect.set(Intl, "supportedValuesOf", (/** @type {string} */ key) => {
  if (key !== "timeZone") throw new RangeError(`a plugin lists only the values of "timeZone", not of "${key}"`);
  return zoneNames()
    .filter((name) => /^(?!Etc|US|Brazil|Canada|Chile|Mexico).*\//.test(name))
    .sort();
});

for (const [method, fields, defaults] of /** @type {[string, string[], Options][]} */ ([
  ["toLocaleString", [...DATE_FIELDS, ...TIME_FIELDS], { ...DATE, ...TIME }],
  ["toLocaleDateString", DATE_FIELDS, DATE],
  ["toLocaleTimeString", TIME_FIELDS, TIME],
])) {
  Reflect.set(
    Date.prototype,
    method,
    /** @this {Date} */ function (/** @type {unknown} */ locales, options = {}) {
      return Number.isNaN(this.getTime())
        ? "Invalid Date"
        : new Format(locales, withDefaults(options, fields, defaults)).format(this);
    },
  );
}
