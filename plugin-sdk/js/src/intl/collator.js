// `Intl.Collator` and `localeCompare`, with one order for every locale: letters first, then accents, then case.
// The engine's own compares code points, which puts "Z" before "a".

/** Unicode's order of ASCII's punctuation, all of which comes before digits and letters. */
const PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
/** @type {Record<string, string>} Letters that `normalize` does not take apart. */
const BASES = { ß: "ss", æ: "ae", œ: "oe", ø: "o", đ: "d", ł: "l", ı: "i" };

/** @type {(a: string, b: string) => number} */
const order = (a, b) => (a < b ? -1 : Number(a > b));

/**
 * What is compared first, second and third.
 * @param {string} text
 * @param {Intl.CollatorOptions} options
 */
function sortKeys(text, { numeric, ignorePunctuation, caseFirst }) {
  let parts = text.normalize("NFD");
  if (ignorePunctuation) parts = parts.replace(/[\p{P}\s]/gu, "");
  if (numeric) parts = parts.replace(/\d+/g, (digits) => digits.padStart(30, "0"));
  const accented = parts.toLowerCase();
  const letters = accented.replace(/[^a-z\d]/gu, (sign) => {
    const rank = PUNCTUATION.indexOf(sign);
    return rank >= 0 ? String.fromCharCode(rank) : (BASES[sign] ?? (/[\u0300-\u036f]/.test(sign) ? "" : sign));
  });
  const cases = parts.replace(/(\p{Lu})|\P{M}/gu, (_, upper) =>
    Boolean(upper) === (caseFirst === "upper") ? "0" : "1",
  );
  return [letters, accented, cases.replace(/\p{M}/gu, "")];
}

/** @type {(a: unknown, b: unknown, options?: Intl.CollatorOptions) => number} */
function compare(a, b, options = {}) {
  const [first, second] = [String(a), String(b)];
  if (!options.numeric && /^[a-z\d]*$/.test(first + second)) return order(first, second);
  const [left, right] = [sortKeys(first, options), sortKeys(second, options)];
  const { sensitivity = "variant" } = options;
  return (
    order(left[0], right[0]) ||
    (sensitivity === "accent" || sensitivity === "variant" ? order(left[1], right[1]) : 0) ||
    (sensitivity === "case" || sensitivity === "variant" ? order(left[2], right[2]) : 0)
  );
}

/**
 * It works with or without `new`.
 * @param {unknown} [_locales]
 * @param {Intl.CollatorOptions} [options]
 */
function Collator(_locales, options) {
  return {
    __proto__: Collator.prototype,
    compare: (/** @type {unknown} */ a, /** @type {unknown} */ b) => compare(a, b, options),
    resolvedOptions: () => ({ locale: "en", usage: "sort", sensitivity: "variant", numeric: false, ...options }),
  };
}

/**
 * @this {string}
 * @param {unknown} other
 * @param {unknown} [_locales]
 * @param {Intl.CollatorOptions} [options]
 */
function localeCompare(other, _locales, options) {
  return compare(this, other, options);
}

Reflect.set(Intl, "Collator", Collator);
Reflect.set(String.prototype, "localeCompare", localeCompare);
