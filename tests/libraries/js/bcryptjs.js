// package: bcryptjs@3.0.3
// work: hash and check a password
// plugin: crypto
// result: [true, false]
import bcrypt from "bcryptjs";

export async function run() {
  const hash = await bcrypt.hash("correct horse", 4);
  return [await bcrypt.compare("correct horse", hash), await bcrypt.compare("wrong", hash)];
}
