// Lets `TextDecoder` read the web's older encodings, such as windows-1252 and Shift_JIS. The engine's has only Unicode's.

import { TextDecoder as FullDecoder } from "@exodus/bytes/encoding.js";
import { defineGlobals } from "./define.js";

defineGlobals({
  TextDecoder: new Proxy(TextDecoder, {
    construct(EngineDecoder, [label = "utf-8", options], Target) {
      return /^utf-?(8|16)/i.test(label)
        ? Reflect.construct(EngineDecoder, [label, options], Target)
        : new FullDecoder(label, options);
    },
  }),
});
