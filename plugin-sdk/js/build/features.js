// What a plugin gets only if its code, or a library's, mentions it.

/**
 * @typedef {object} Feature
 * @property {RegExp} mention
 * @property {string} [module] Below src/. Importing it defines the globals.
 * @property {string} [exported] For a module that defines none: the export that becomes the global of the same name.
 * @property {string} [extension] Of quickjs-wasi.
 */

/** @type {Feature[]} In the order in which they load. */
const WEB = [
  { mention: /\bURL(SearchParams)?\b/, extension: "url" },
  { mention: /\bcrypto\b|\bCrypto(Key)?\b/, extension: "crypto" },
  { mention: /\bstructuredClone\b/, extension: "structured-clone" },
  { mention: /\bTextDecoder(Stream)?\((?!\)|.utf-?8\b)/i, module: "web/encodings.js" },
  { mention: /[Pp]erformance\w*\??\.(mark|measure|getEntries|clearM)/, module: "web/user-timing.js" },
  { mention: /\b(Event|CustomEvent|EventTarget)\b/, module: "web/events.js" },
  { mention: /\bMessage(Channel|Event|Port)\b/, module: "web/message-channel.js" },
  { mention: /\bAbort(Controller|Signal)\b/, module: "web/abort.js" },
  { mention: /\b(Readable|Writable|Transform|Text..coder)Stream|QueuingStrategy\b/, module: "web/streams.js" },
  { mention: /\b(C|Dec)ompressionStream\b/, module: "web/compression.js" },
  { mention: /\b(Blob|File)\b/, module: "web/blob.js" },
  { mention: /\bFormData\b/, module: "web/form-data.js" },
  { mention: /\b(fetch|Request|Response)\b/, module: "web/fetch.js" },
];

/** @type {Feature[]} */
const FEATURES = [
  ...WEB,
  { mention: /\bnew WebSocket\(|\btypeof WebSocket\b|\b(globalThis|global|self)\.WebSocket\b/, module: "web/websocket.js" },
  { mention: /\bprocess\b/, module: "node/process.js", exported: "default as process" },
  { mention: /\bBuffer\b/, module: "node/internal/buffer-class.js", exported: "Buffer" },
];

/** The SDK itself needs these. */
export const BASIC_EXTENSIONS = ["encoding", "headers"];

/**
 * @param {string} code The bundle.
 * @param {string} ownCode The user's own files. If they call `eval`, any of the web's APIs may be needed.
 */
export function findFeatures(code, ownCode) {
  const evaluates = /\beval\b|\bFunction\(/.test(ownCode);
  return FEATURES.filter((feature) => (evaluates && WEB.includes(feature)) || feature.mention.test(code));
}

/**
 * The source of a module that defines the features' globals, as if it were in src/.
 * @param {Feature[]} features
 */
export function globalsModule(features) {
  const imports = features.map(({ module, exported }) => {
    if (!exported) return module ? `import "./${module}";` : "";
    const name = exported.split(" ").at(-1);
    return `import { ${exported} } from "./${module}"; defineGlobals({ ${name} });`;
  });
  return [`import { defineGlobals } from "./web/define.js";`, ...imports].join("\n");
}
