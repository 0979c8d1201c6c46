// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { Socket, createSocket } = unavailable("dgram", "it has no UDP");

export default { Socket, createSocket };
