// package: bcrypt@6.0.0
// work: hash and check a password
// result: true
// fails: native addon -> it is a native addon. Use bcryptjs.
import bcrypt from "bcrypt";

export async function run() {
  return bcrypt.compare("correct horse", await bcrypt.hash("correct horse", 4));
}
