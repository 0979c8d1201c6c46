// `FormData`, and its form as a body.

import { decoder, encoder } from "../codec.js";
import { Blob, contentOf, File } from "./blob.js";
import { defineClasses } from "./define.js";

/** @typedef {[string, string | File]} Entry */

export class FormData {
  /** @type {Entry[]} */
  #entries = [];

  /** @param {Parameters<typeof toEntry>} entry */
  append(...entry) {
    this.#entries.push(toEntry(...entry));
  }

  /** @param {Parameters<typeof toEntry>} entry */
  set(...entry) {
    const first = this.#entries.findIndex(([name]) => name === String(entry[0]));
    this.delete(entry[0]);
    this.#entries.splice(first < 0 ? Infinity : first, 0, toEntry(...entry));
  }

  /** @param {string} name */
  delete(name) {
    this.#entries = this.#entries.filter(([other]) => other !== String(name));
  }

  /** @param {string} name */
  getAll(name) {
    return this.#entries.filter(([other]) => other === String(name)).map(([, value]) => value);
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @param {string} name */
  has(name) {
    return this.getAll(name).length > 0;
  }

  /**
   * @param {(value: string | File, name: string, form: FormData) => void} visit
   * @param {unknown} [self]
   */
  forEach(visit, self) {
    for (const [name, value] of this.#entries) visit.call(self, value, name, this);
  }

  entries() {
    return this.#entries.map(([name, value]) => /** @type {Entry} */ ([name, value])).values();
  }

  keys() {
    return this.#entries.map(([name]) => name).values();
  }

  values() {
    return this.#entries.map(([, value]) => value).values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string} [filename]
 * @returns {Entry}
 */
function toEntry(name, value, filename) {
  if (!(value instanceof Blob)) return [String(name), String(value)];
  const isKept = value instanceof File && filename === undefined;
  return [String(name), isKept ? value : new File([value], filename ?? "blob", value)];
}

/** @param {FormData} form */
export function toMultipart(form) {
  const boundary = `formdata-${Math.random().toString(36).slice(2)}${Math.random().toString(36).slice(2)}`;
  const quote = (/** @type {string} */ text) => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quote(name)}`;
    if (typeof value === "string") return [`${head}\r\n\r\n${value.replace(/\r\n?|\n/g, "\r\n")}\r\n`];
    return [
      `${head}; filename=${quote(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}\r\n\r\n`,
      value,
      "\r\n",
    ];
  });
  return {
    bytes: contentOf(new Blob([...parts, `--${boundary}--\r\n`])),
    type: `multipart/form-data; boundary=${boundary}`,
  };
}

/**
 * @param {Uint8Array} bytes
 * @param {string} type The body's `Content-Type`.
 */
export function parseForm(bytes, type) {
  const form = new FormData();
  if (/^application\/x-www-form-urlencoded/i.test(type)) {
    for (const [name, value] of new URLSearchParams(decoder.decode(bytes))) form.append(name, value);
    return form;
  }
  const boundary = /^multipart\/form-data;.*boundary="?([^";]+)/i.exec(type)?.[1];
  if (!boundary) throw new TypeError(`a body of the type ${JSON.stringify(type)} is not a form`);
  const delimiter = encoder.encode(`--${boundary}`);
  for (let start = find(bytes, delimiter, 0), end; (end = find(bytes, delimiter, start + 1)) >= 0; start = end) {
    const bodyStart = find(bytes, encoder.encode("\r\n\r\n"), start) + 4;
    const [head, body] = [decoder.decode(bytes.subarray(start, bodyStart)), bytes.subarray(bodyStart, end - 2)];
    const [name = "", filename] = [/; *name="(.*?)"/i, /; *filename="(.*?)"/i].map((pattern) => {
      return pattern.exec(head)?.[1].replace(/%(22|0D|0A)/g, decodeURIComponent);
    });
    const options = { type: /^content-type: *(.*)/im.exec(head)?.[1] ?? "text/plain" };
    form.append(name, filename === undefined ? decoder.decode(body) : new File([body], filename, options));
  }
  return form;
}

/** @type {(bytes: Uint8Array, part: Uint8Array, from: number) => number} */
function find(bytes, part, from) {
  let at = bytes.indexOf(part[0], from);
  while (at >= 0 && !part.every((byte, index) => bytes[at + index] === byte)) at = bytes.indexOf(part[0], at + 1);
  return at;
}

defineClasses({ FormData });
