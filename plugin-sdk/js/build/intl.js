// Chooses the parts of `Intl`, and the locales, that a plugin gets.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { versions } from "node:process";

import { dateData } from "./date-data.js";
import { setting } from "./manifest.js";

const ZONES = "moment-timezone/data/packed/latest.json";
const DATES = /\bDateTimeFormat\b|\bsupportedValuesOf\b|\.toLocale(Date|Time)?String\(/;
/** A locale that a library passes to `Intl` itself. rrule, for one, asks for "sv-SE" to get dates that it can parse. */
const LOCALE_ARGUMENT = /(?<=(?:\.toLocale\w*String|Format|PluralRules)\(\[?["'`])[a-z]{2,3}(-[A-Z]\w{1,3})*(?=["'`]|-u-)/g;

/**
 * FormatJS's packages, in the order in which they load.
 * @type {{ name: string, mention: RegExp, needs?: string, hasLocales?: boolean }[]}
 */
const PARTS = [
  { name: "getcanonicallocales", mention: /\bgetCanonicalLocales\b/ },
  { name: "locale", mention: /\bnew Intl\.Locale\(/, needs: "getcanonicallocales" },
  { name: "pluralrules", mention: /\bPluralRules\b/, hasLocales: true },
  { name: "numberformat", mention: /\bNumberFormat\b|\.toLocaleString\(/, needs: "pluralrules", hasLocales: true },
  { name: "relativetimeformat", mention: /\bRelativeTimeFormat\b/, needs: "numberformat", hasLocales: true },
  { name: "listformat", mention: /\bListFormat\b/, hasLocales: true },
  { name: "segmenter", mention: /\bIntl\??\.Segmenter\b/ },
];

/**
 * The source of a module that defines them, as if it were in src/.
 * @param {string} code The bundle, without what this function adds to it.
 * @param {string} ownCode The user's own files.
 */
export function intlModule(code, ownCode) {
  const wanted = new Set(PARTS.filter(({ mention }) => mention.test(code)).map(({ name }) => name));
  for (const { name, needs } of PARTS.toReversed()) if (needs && wanted.has(name)) wanted.add(needs);
  const [hasDates, compares] = [DATES.test(code), /\bCollator\b|\.localeCompare\(/.test(code)];
  if (wanted.size === 0 && !hasDates && !compares) return "";

  const tags = ["en-US", ...listedLocales(), ...mentionedLocales(ownCode), ...(code.match(LOCALE_ARGUMENT) ?? [])];
  const locales = Intl.getCanonicalLocales(tags.filter((tag) => localeData("numberformat", tag)));
  const modules = PARTS.filter(({ name }) => wanted.has(name)).flatMap(({ name, hasLocales }) => {
    const data = hasLocales ? locales.flatMap((locale) => localeData(name, locale) ?? []) : [];
    return [`@formatjs/intl-${name}/polyfill-force.js`, ...new Set(data)];
  });
  if (wanted.size > 0) modules.push("./intl/formats.js");
  if (compares) modules.push("./intl/collator.js");
  return [
    `import { addLocales } from "./intl/locales.js"; addLocales(${JSON.stringify(locales)});`,
    ...modules.map((module) => `import "${module}";`),
    ...(hasDates ? datesModule(locales, /timeZone/.test(code)) : []),
  ].join("\n");
}

/**
 * @param {string[]} locales
 * @param {boolean} hasZones
 */
function datesModule(locales, hasZones) {
  return [
    `import { dateData } from "./intl/date-time-format.js";`,
    ...locales.map(
      (locale) => `dateData["${locale}"] = JSON.parse(${JSON.stringify(cachedDateData(locale, hasZones))});`,
    ),
    hasZones ? `import { addZones } from "./intl/time-zones.js"; import zones from "${ZONES}"; addZones(zones);` : "",
  ];
}

/**
 * It takes about half a second to make.
 * @param {string} locale
 * @param {boolean} hasZones
 */
function cachedDateData(locale, hasZones) {
  const sdkVersion = createHash("sha256")
    .update(readFileSync(new URL("date-data.js", import.meta.url)))
    .digest("hex")
    .slice(0, 8);
  const path = `.thallo/build/dates/${sdkVersion}-${versions.icu}-${locale}${hasZones ? "-zones" : ""}.json`;
  if (existsSync(path)) return readFileSync(path, "utf8");
  /** @type {{ zones: string[], links: string[] }} */
  const { zones, links } = hasZones ? createRequire(import.meta.url)(ZONES) : { zones: ["UTC"], links: [] };
  const json = JSON.stringify(
    dateData(locale, [...zones.map((zone) => zone.split("|")[0]), ...links.map((link) => link.split("|")[1])]),
  );
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, json);
  return json;
}

function listedLocales() {
  const locales = setting("locales");
  const unknown = locales.find((locale) => !localeData("numberformat", locale));
  if (unknown !== undefined)
    throw new Error(`package.json: \`thallo.locales\` has ${JSON.stringify(unknown)}, which is not a known locale`);
  return locales;
}

/**
 * A string such as "pt-BR" counts anywhere. One such as "de" could be any word, so its line must be about locales.
 * @param {string} code
 */
function mentionedLocales(code) {
  return code.split("\n").flatMap((line) => {
    const tags = line.match(/(?<=["'`])[a-z]{2,3}(-[A-Z][a-z]{3})?(-[A-Z]{2}|-\d{3})?(?=(-u-[\w-]+)?["'`])/g) ?? [];
    return tags.filter((tag) => tag.includes("-") || /locale|lang|Intl\./i.test(line));
  });
}

/**
 * The module with the locale's data, or else with its language's.
 * @param {string} part
 * @param {string} tag
 */
function localeData(part, tag) {
  if (!/^[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-\d{3})?$/i.test(tag)) return undefined;
  const { language, script, region } = new Intl.Locale(tag).maximize();
  const names = [tag, `${language}-${script}-${region}`, `${language}-${script}`, language];
  const modules = names.map((name) => `@formatjs/intl-${part}/locale-data/${name}.js`);
  const folder = new URL(".", import.meta.resolve(`@formatjs/intl-${part}/polyfill-force.js`));
  return modules.find((_, index) => existsSync(new URL(`locale-data/${names[index]}.js`, folder)));
}
