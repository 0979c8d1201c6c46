// package: jsonwebtoken@9.0.3
// work: sign and verify with HS256 and ES256, and refuse a wrong key
// plugin: crypto
// result: ["{id}", "{id}", "invalid signature"]
import { generateKeyPairSync } from "node:crypto";
import jwt from "jsonwebtoken";

export function run({ id }) {
  const token = jwt.sign({ sub: id }, process.env.API_KEY, { expiresIn: "1h" });
  const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signed = jwt.sign({ sub: id }, privateKey.export({ type: "pkcs8", format: "pem" }), { algorithm: "ES256" });
  const subjects = [jwt.verify(token, process.env.API_KEY).sub, jwt.verify(signed, publicKey).sub];
  try {
    return jwt.verify(token, "another key");
  } catch (error) {
    return [...subjects, error.message];
  }
}
