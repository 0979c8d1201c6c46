// Hands FormatJS's classes a locale that they have. Their own search needs megabytes of data about the others.

import { chooseLocale, supportedLocalesOf } from "./locales.js";

/** @param {any[]} values */
const withLocale = ([locales, options]) => [chooseLocale(locales).join(""), { ...options, localeMatcher: "lookup" }];

for (const name of ["NumberFormat", "PluralRules", "RelativeTimeFormat", "ListFormat"]) {
  const Format = Reflect.get(Intl, name);
  if (!Format) continue;
  /** @type {any} */
  const proxy = new Proxy(Format, {
    apply: (_, self, values) => Format.apply(self, withLocale(values)),
    construct: (_, values, Target) => Reflect.construct(Format, withLocale(values), Target === proxy ? Format : Target),
  });
  Format.supportedLocalesOf = supportedLocalesOf;
  Reflect.set(Intl, name, proxy);
}

/** A format is slow to make, and `toLocaleString` is often called in a loop. */
let latest = { key: "", format: /** @type {Intl.NumberFormat | undefined} */ (undefined) };

/**
 * @this {number | bigint}
 * @param {string | string[]} [locales]
 * @param {Intl.NumberFormatOptions} [options]
 */
function toLocaleString(locales, options) {
  const key = JSON.stringify([String(locales), options]);
  if (key !== latest.key) latest = { key, format: new Intl.NumberFormat(locales, options) };
  return latest.format?.format(this);
}

if ("NumberFormat" in Intl)
  for (const { prototype } of [Number, BigInt]) Reflect.set(prototype, "toLocaleString", toLocaleString);
