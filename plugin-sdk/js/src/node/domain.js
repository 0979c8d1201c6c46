// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { Domain, create, createDomain } = unavailable("domain", "use try and catch");
export const active = null;

export default { Domain, create, createDomain, active };
