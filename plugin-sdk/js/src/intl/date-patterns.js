// How a locale's date patterns are stored. build/date-data.js writes them, and date-time-format.js reads them.

/**
 * A pattern is text with fields such as `{month:3}`, whose number is an index into `tables`. A field without one is computed.
 * @typedef {object} DateData
 * @property {Record<string, string>} patterns By the keys below. Under `joinedKey` is a date's pattern with `{time}` in it.
 * @property {string[][]} tables Each has a field's text for each of its values, from 0.
 * @property {string} hourCycle
 * @property {string} numberingSystem
 * @property {string[]} digits
 * @property {string} decimal
 * @property {string} gmt What stands before an offset, such as "GMT".
 * @property {Record<string, Record<string, number>>} zones For a zone and its offset in seconds, a table of its short and long name.
 */

/** @typedef {Record<string, any>} Options */

const NUMERIC = ["numeric", "2-digit"];
const TEXT = ["narrow", "short", "long"];
const STYLES = ["full", "long", "medium", "short"];

/** @type {Record<string, string[]>} */
export const CHOICES = {
  weekday: TEXT,
  era: TEXT,
  year: NUMERIC,
  month: [...NUMERIC, ...TEXT],
  day: NUMERIC,
  hour: NUMERIC,
  minute: NUMERIC,
  second: NUMERIC,
  hourCycle: ["h11", "h12", "h23", "h24"],
  timeZoneName: ["short", "long", "shortOffset", "longOffset", "shortGeneric", "longGeneric"],
  dateStyle: STYLES,
  timeStyle: STYLES,
};

export const DATE_FIELDS = ["weekday", "era", "year", "month", "day"];
export const TIME_FIELDS = ["hour", "minute", "second"];

/** @type {(options: Options, names: string[]) => string} */
const choicesOf = (options, names) => names.map((name) => CHOICES[name].indexOf(options[name]) + 1).join("");

/** @type {Record<string, (options: Options) => string>} */
export const { dateKey, joinedKey, timeKey, styleKey } = {
  dateKey: (options) => `d${choicesOf(options, DATE_FIELDS)}`,
  joinedKey: (options) => `j${choicesOf(options, DATE_FIELDS)}`,
  timeKey: (options) => `t${choicesOf(options, [...TIME_FIELDS, "hourCycle"])}${options.timeZoneName ? "z" : ""}`,
  styleKey: (options) => `s${choicesOf(options, ["dateStyle", "timeStyle", "hourCycle"])}`,
};
