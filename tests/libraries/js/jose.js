// package: jose@6.3.1
// work: sign and verify a token with RS256
// plugin: crypto
// result: "{id}"
import { generateKeyPair, jwtVerify, SignJWT } from "jose";

export async function run({ id }) {
  const { privateKey, publicKey } = await generateKeyPair("RS256");
  const token = await new SignJWT({ sub: id }).setProtectedHeader({ alg: "RS256" }).sign(privateKey);
  return (await jwtVerify(token, publicKey)).payload.sub;
}
