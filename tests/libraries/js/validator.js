// package: validator@13.15.35
// work: check an address and an account number
// plugin: utilities
// result: [true, true, false]
import validator from "validator";

export function run() {
  const accounts = ["DE89370400440532013000", "DE00370400440532013000"];
  return [validator.isEmail("zoë@example.com"), ...accounts.map((account) => validator.isIBAN(account))];
}
