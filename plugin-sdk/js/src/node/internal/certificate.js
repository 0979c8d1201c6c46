// A server's certificate, as `getPeerCertificate` shows it. The host has verified it; this is for a library's own checks.

import { digestSync } from "../../web/crypto.js";
import { Buffer } from "./buffer-class.js";
import { addressValue, isIP } from "./addresses.js";
import { certificateFields, elements, members } from "./der.js";
import { coded } from "./errors.js";

/** @type {Record<string, string>} By object identifier, in hexadecimal. */
const NAME_PARTS = { 550403: "CN", 550406: "C", 550407: "L", 550408: "ST", "55040a": "O", "55040b": "OU" };
const ALTERNATIVE_NAMES = "551d11";
const [EXTENSIONS, DNS_NAME, IP_ADDRESS, UTC_TIME] = [0xa3, 0x82, 0x87, 0x17];

/** @typedef {import("./der.js").Element} Element */

/** @param {Element} name */
function readName(name) {
  const parts = elements(name.body).map((part) => members(part.body));
  return Object.fromEntries(
    parts.map(([id, value]) => [NAME_PARTS[id.body.toString("hex")], value.body.toString()]).filter(([key]) => key),
  );
}

/** @param {Element} time */
function readTime({ tag, body }) {
  const digits = (tag === UTC_TIME ? (body.toString() < "50" ? "20" : "19") : "") + body.toString();
  const date = new Date(digits.replace(/^(....)(..)(..)(..)(..)/, "$1-$2-$3T$4:$5:"));
  const [, day, month, year, clock] = date.toUTCString().split(" ");
  return `${month} ${day.replace(/^0/, " ")} ${clock} ${year} GMT`;
}

/** @param {Element[]} fields */
function readAlternativeNames(fields) {
  const extensions = fields.filter(({ tag }) => tag === EXTENSIONS).flatMap(({ body }) => members(body));
  const found = extensions
    .map(({ body }) => elements(body))
    .find(([id]) => id.body.toString("hex") === ALTERNATIVE_NAMES);
  return (
    found &&
    members(found[found.length - 1].body)
      .flatMap(({ tag, body }) => {
        // A comma in a name must not pass for the start of another name.
        if (tag === DNS_NAME) return [`DNS:${body.toString("latin1").replaceAll(",", "\\u002c")}`];
        if (tag !== IP_ADDRESS) return [];
        return [
          `IP Address:${
            body.length === 4
              ? body.join(".")
              : body
                  .toString("hex")
                  .toUpperCase()
                  .replace(/0{0,3}(.{1,4}?)(?=(....)*$)/g, ":$1")
                  .slice(1)
          }`,
        ];
      })
      .join(", ")
  );
}

/** @param {Uint8Array} der */
export function readCertificate(der) {
  const raw = Buffer.from(der);
  const fields = certificateFields(raw);
  const [serial, , issuer, validity, subject, key] = fields;
  const [from, to] = elements(validity.body).map(readTime);
  /** @param {string} hash */
  const fingerprint = (hash) =>
    Buffer.from(digestSync(hash, raw)).toString("hex").toUpperCase().replace(/..\B/g, "$&:");
  return {
    subject: readName(subject),
    issuer: readName(issuer),
    subjectaltname: readAlternativeNames(fields),
    pubkey: key.whole,
    valid_from: from,
    valid_to: to,
    fingerprint: fingerprint("SHA-1"),
    fingerprint256: fingerprint("SHA-256"),
    fingerprint512: fingerprint("SHA-512"),
    serialNumber: serial.body.toString("hex").replace(/^00/, "").toUpperCase(),
    raw,
  };
}

/** @type {(name: string, certificate: { subjectaltname?: string }) => Error | undefined} */
export function checkServerIdentity(name, certificate) {
  const wanted = name.toLowerCase().replace(/\.$/, "");
  /** @param {string} entry */
  const matches = (entry) => {
    const value = entry.slice(entry.indexOf(":") + 1).toLowerCase();
    if (isIP(wanted)) return entry.startsWith("IP Address:") && addressValue(value) === addressValue(wanted);
    return (
      entry.startsWith("DNS:") &&
      (value === wanted || (/^\*\..+\./.test(value) && value === wanted.replace(/^[^.]+/, "*")))
    );
  };
  if (certificate.subjectaltname?.split(", ").some(matches)) return undefined;
  const reason = `Host: ${name} is not in the cert's altnames: ${certificate.subjectaltname ?? ""}`;
  const error = coded("ERR_TLS_CERT_ALTNAME_INVALID", `Hostname/IP does not match certificate's altnames: ${reason}`);
  return Object.assign(error, { reason, host: name, cert: certificate });
}
