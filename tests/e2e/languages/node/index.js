// Each export of these files uses Node's modules, and gives what it saw. A plugin must see what Node.js sees.

import * as basics from "./basics.js";
import * as crypto from "./crypto.js";
import * as files from "./files.js";
import * as http from "./http.js";
import * as sockets from "./sockets.js";
import * as streams from "./streams.js";

const GROUPS = { basics, crypto, files, http, sockets, streams };

/** `setup` is what servers.js printed. */
export async function observe(_ctx, { group, setup }) {
  const seen = {};
  for (const name of Object.keys(GROUPS[group]).sort()) seen[name] = await GROUPS[group][name](setup);
  return JSON.parse(JSON.stringify(seen));
}
