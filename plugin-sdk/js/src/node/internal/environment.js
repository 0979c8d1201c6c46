// `process.env`. The variables are read at the first use, since they do not exist while the plugin is built.

import { getEnvironment } from "wasi:cli/environment@0.2.6";

/** @type {Record<string, string | undefined>} */
const variables = {};
let isLoaded = false;

function loaded() {
  if (!isLoaded) Object.assign(variables, Object.fromEntries(getEnvironment()));
  isLoaded = true;
  return variables;
}

export const env = new Proxy(variables, {
  get: (_, name) => Reflect.get(loaded(), name),
  set: (_, name, value) => Reflect.set(loaded(), name, String(value)),
  has: (_, name) => Reflect.has(loaded(), name),
  deleteProperty: (_, name) => Reflect.deleteProperty(loaded(), name),
  ownKeys: () => Reflect.ownKeys(loaded()),
  getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(loaded(), name),
});
