// The web's streams, and those of them that encode and decode text.

import "./abort.js";
import * as streams from "web-streams-polyfill";
import { defineClasses, defineGlobals } from "./define.js";

class TextEncoderStream {
  encoding = "utf-8";

  constructor() {
    const encoder = new TextEncoder();
    // A chunk may end with the first half of a surrogate pair.
    let held = "";
    const { readable, writable } = new streams.TransformStream({
      transform(chunk, controller) {
        const text = held + chunk;
        held = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        if (text !== held) controller.enqueue(encoder.encode(text.slice(0, text.length - held.length)));
      },
      flush: (controller) => void (held && controller.enqueue(encoder.encode(held))),
    });
    Object.assign(this, { readable, writable });
  }
}

class TextDecoderStream {
  /**
   * @param {string} [label]
   * @param {TextDecoderOptions} [options]
   */
  constructor(label, options) {
    const decoder = Reflect.construct(TextDecoder, [label, options]);
    /** @type {(text: string, controller: streams.TransformStreamDefaultController<string>) => void} */
    const pass = (text, controller) => void (text && controller.enqueue(text));
    const { readable, writable } = new streams.TransformStream({
      transform: (chunk, controller) => pass(decoder.decode(chunk, { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    });
    Object.assign(this, {
      readable,
      writable,
      encoding: decoder.encoding,
      fatal: decoder.fatal,
      ignoreBOM: decoder.ignoreBOM,
    });
  }
}

defineGlobals({ ...streams });
defineClasses({ TextEncoderStream, TextDecoderStream });
