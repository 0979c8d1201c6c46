// A plugin has no terminal.

import { unavailable } from "./internal/errors.js";

export const { ReadStream, WriteStream } = unavailable("tty", "it has no terminal");
export const isatty = () => false;

export default { ReadStream, WriteStream, isatty };
