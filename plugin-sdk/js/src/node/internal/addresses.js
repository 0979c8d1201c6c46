// Tells IP addresses from names.

const BYTE = "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const IPV4 = new RegExp(`^(?:${BYTE}\\.){3}${BYTE}$`);

/** @param {unknown} text */
export const isIPv4 = (text) => IPV4.test(String(text));

/** @param {unknown} text */
export function isIPv6(text) {
  const address = String(text).replace(/%[\w.:-]+$/, "");
  return /^[\da-f.]*:[\da-f:.]+$/i.test(address) && URL.canParse(`http://[${address}]`);
}

/** @param {unknown} text */
export const isIP = (text) => (isIPv4(text) ? 4 : isIPv6(text) ? 6 : 0);

/**
 * An address as a number. An IPv4 address counts as its IPv6 form, `::ffff:a.b.c.d`.
 * @param {string} address
 */
export function addressValue(address) {
  const { hostname } = new URL(`http://[${isIPv4(address) ? "::ffff:" : ""}${address.split("%")[0]}]`);
  const [head, tail = []] = hostname
    .slice(1, -1)
    .split("::")
    .map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`);
}

export class BlockList {
  /** @type {[bigint, bigint][]} */
  #ranges = [];

  /** @param {string} address */
  addAddress(address) {
    this.addRange(address, address);
  }

  /** @type {(first: string, last: string) => void} */
  addRange(first, last) {
    this.#ranges.push([addressValue(first), addressValue(last)]);
  }

  /** @type {(network: string, prefix: number) => void} */
  addSubnet(network, prefix) {
    const hostBits = (1n << BigInt((isIPv4(network) ? 32 : 128) - prefix)) - 1n;
    this.#ranges.push([addressValue(network) & ~hostBits, addressValue(network) | hostBits]);
  }

  /** @param {string} address */
  check(address) {
    const value = isIP(address) ? addressValue(address) : -1n;
    return this.#ranges.some(([first, last]) => first <= value && value <= last);
  }
}
