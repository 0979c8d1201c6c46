// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { Session, close, open, waitForDebugger } = unavailable("inspector", "it has no debugger");
export const url = () => undefined;

export default { Session, close, open, waitForDebugger, url };
