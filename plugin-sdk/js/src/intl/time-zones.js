// The offsets of time zones, from the IANA database as moment-timezone packs it.

/** @typedef {{ name: string, offsetAt: (time: number) => number }} Zone The offset is in seconds east of UTC. */

const BASE_60 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWX";

/** @type {Map<string, { name: string, packed: string, zone?: Zone }>} By the name in lower case. */
const known = new Map();

/** @param {{ zones: string[], links: string[] }} database */
export function addZones({ zones, links }) {
  /** @type {(name: string, packed?: string) => void} */
  const add = (name, packed = "") => void known.set(name.toLowerCase(), { name, packed });
  for (const packed of zones) add(packed.slice(0, packed.indexOf("|")), packed);
  for (const [target, name] of links.map((link) => link.split("|"))) add(name, known.get(target.toLowerCase())?.packed);
}

export const zoneNames = () => [...known.values()].map(({ name }) => name);

/**
 * @param {string} name Such as "Europe/Paris" or "+05:30".
 * @returns {Zone}
 */
export function findZone(name) {
  if (/^(etc\/)?(utc|gmt)$/i.test(name)) return { name: "UTC", offsetAt: () => 0 };
  const [, sign, hours, minutes = "00"] = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(name) ?? [];
  if (sign)
    return {
      name: `${sign}${hours}:${minutes}`,
      offsetAt: () => Number(sign + (Number(hours) * 3600 + Number(minutes) * 60)),
    };
  const found = known.get(name.toLowerCase());
  if (!found) throw new RangeError(`Invalid time zone specified: ${name}`);
  return (found.zone ??= unpack(found.name, found.packed));
}

/**
 * @param {string} name
 * @param {string} packed Has the offsets in minutes west, which of them each period has, and the minutes that each lasts.
 * @returns {Zone}
 */
function unpack(name, packed) {
  const [, , offsetList, indices, lengthList] = packed.split("|");
  const offsets = offsetList.split(" ").map((offset) => Math.round(fromBase60(offset) * -60));
  const lengths = lengthList ? lengthList.split(" ") : [];
  /** @type {number[]} When each period ends. The data goes on for centuries, so only those that are needed are unpacked. */
  const ends = [];
  return {
    name,
    offsetAt(time) {
      while (ends.length < lengths.length && (ends.at(-1) ?? -Infinity) <= time) {
        ends.push(Math.round((ends.at(-1) ?? 0) + fromBase60(lengths[ends.length]) * 60_000));
      }
      return offsets[BASE_60.indexOf(indices[ends.findLastIndex((end) => end <= time) + 1])];
    },
  };
}

/** @param {string} text */
function fromBase60(text) {
  const [whole, fraction = ""] = text.replace("-", "").split(".");
  const digits = [...(whole + fraction)].reduce((value, digit) => value * 60 + BASE_60.indexOf(digit), 0);
  return (text.startsWith("-") ? -digits : digits) / 60 ** fraction.length;
}
