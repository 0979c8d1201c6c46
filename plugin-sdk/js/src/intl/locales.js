// The engine has no `Intl`. This module makes it, and build/intl.js chooses the others that fill it.

import { defineGlobals } from "../web/define.js";

export const DEFAULT_LOCALE = "en-US";

/** @type {Set<string>} The locales that the build has put in. */
const bundled = new Set();
/** @type {Set<string>} */
const warned = new Set();

/** @param {string[]} locales */
export function addLocales(locales) {
  for (const locale of locales) bundled.add(locale);
}

/**
 * Checks the tags and fixes their case. FormatJS's, which also replaces old codes, takes its place where it is mentioned.
 * @param {any} [locales]
 * @returns {string[]}
 */
function getCanonicalLocales(locales = []) {
  const tags = (typeof locales === "object" && "length" in locales ? Array.from(locales) : [locales]).map(String);
  const canonical = tags.map((tag) => {
    const [, base, extensions] =
      /^([a-z]{2,3}(?:-[a-z\d]{2,8})*)((?:-[a-z\d](?:-[a-z\d]{1,8})+)*)$/.exec(tag.toLowerCase()) ?? [];
    if (!base) throw new RangeError("Incorrect locale information provided");
    return base.replace(/-[a-z](?=[a-z]{3}\b)|-[a-z]{2}\b/g, (start) => start.toUpperCase()) + extensions;
  });
  return [...new Set(canonical)];
}

/**
 * The bundled locale that is nearest to a tag, among those of its language.
 * @param {string} tag
 */
function nearest(tag) {
  const parts = tag.split(/-.-/)[0].split("-");
  const shorter = parts.map((_, cut) => parts.slice(0, parts.length - cut).join("-"));
  return (
    shorter.find((locale) => bundled.has(locale)) ?? [...bundled].find((locale) => locale.startsWith(`${parts[0]}-`))
  );
}

/** @param {unknown} locales */
export const supportedLocalesOf = (locales) => getCanonicalLocales(locales).filter(nearest);

/**
 * The standard falls back to another locale in silence, which here would hide that the build lacks one.
 * @param {unknown} locales
 * @returns {[string, string]} The locale, and the tag's extension, such as "-u-nu-latn".
 */
export function chooseLocale(locales) {
  const tags = getCanonicalLocales(locales);
  const tag = tags.find(nearest) ?? DEFAULT_LOCALE;
  const [wanted, locale] = [tags[0]?.split(/-.-/)[0], nearest(tag) ?? DEFAULT_LOCALE];
  if (wanted?.includes("-") ? wanted !== locale : wanted && !locale.startsWith(wanted)) {
    const advice = "add it to `thallo.locales` in package.json";
    if (!warned.has(wanted))
      console.warn(`the plugin was built without the locale "${wanted}", so it uses "${locale}": ${advice}`);
    warned.add(wanted);
  }
  return [locale, /-u-.*/.exec(tag)?.[0] ?? ""];
}

defineGlobals({
  Intl: Object.defineProperty({ getCanonicalLocales }, Symbol.toStringTag, { value: "Intl", configurable: true }),
});
