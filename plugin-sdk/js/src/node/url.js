// unenv's copy of Node's own code.

import npm, { Url } from "unenv/node/url";

export * from "unenv/node/url";

/** @type {(url: unknown, parsesQuery?: boolean, slashesDenoteHost?: boolean) => any} unenv's own logs a warning, which Node spares packages. */
export function parse(url, parsesQuery, slashesDenoteHost) {
  if (url instanceof Url) return url;
  const parts = new Url();
  parts.parse(url, parsesQuery, slashesDenoteHost);
  return parts;
}

/** @type {(base: string, relative: string) => string} */
export const resolve = (base, relative) =>
  parse(base, false, true)
    .resolveObject(parse(relative, false, true))
    .format();

export default { ...npm, parse, resolve };
