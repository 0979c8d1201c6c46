// As much of DER and PEM as it takes to unwrap keys and read certificates.

import { Buffer } from "./buffer-class.js";
import { coded } from "./errors.js";

export const [INTEGER, BIT_STRING, OCTET_STRING, SEQUENCE] = [0x02, 0x03, 0x04, 0x30];

/** @typedef {{ tag: number, body: Buffer, whole: Buffer }} Element */

/**
 * The elements that follow each other in `bytes`.
 * @param {Buffer} bytes
 */
export function elements(bytes) {
  /** @type {Element[]} */
  const found = [];
  for (let at = 0; at < bytes.length;) {
    const lengthSize = bytes[at + 1] > 0x80 ? bytes[at + 1] - 0x80 : 0;
    const start = at + 2 + lengthSize;
    const end = start + (lengthSize ? bytes.readUIntBE(at + 2, lengthSize) : bytes[at + 1]);
    if (!(end <= bytes.length)) throw coded("ERR_OSSL_ASN1_TOO_LONG", "The DER data is cut short");
    found.push({ tag: bytes[at], body: bytes.subarray(start, end), whole: bytes.subarray(at, end) });
    at = end;
  }
  return found;
}

/** @param {Buffer} bytes A sequence, whose members this gives. */
export const members = (bytes) => elements(elements(bytes)[0].body);

/** @type {(tag: number, ...parts: Uint8Array[]) => Buffer} */
export function element(tag, ...parts) {
  const body = Buffer.concat(parts);
  const length =
    body.length < 0x80
      ? [body.length]
      : body.length < 0x100
        ? [0x81, body.length]
        : [0x82, body.length >> 8, body.length];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

/** @param {string} text */
export function pemBlocks(text) {
  return [...text.matchAll(/-----BEGIN ([A-Z\d ]+)-----([^]*?)-----END \1-----/g)].map(([, label, body]) => ({
    label,
    der: Buffer.from(body, "base64"),
  }));
}

/** @type {(label: string, der: Buffer) => string} */
export const toPem = (label, der) =>
  `-----BEGIN ${label}-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;

/** @param {Buffer} certificate Gives its serial number, algorithm, issuer, validity, subject, key and extensions. */
export function certificateFields(certificate) {
  const fields = elements(members(certificate)[0].body);
  const VERSION = 0xa0;
  return fields[0].tag === VERSION ? fields.slice(1) : fields;
}
