// package: libphonenumber-js@1.13.18
// work: parse and format a number
// plugin: utilities
// result: "+44 20 7946 0958"
import parsePhoneNumber from "libphonenumber-js";

export function run() {
  return parsePhoneNumber("020 7946 0958", "GB").formatInternational();
}
