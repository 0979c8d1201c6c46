import crypto from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";

import { outcome } from "./common.js";

const HASHES = ["md5", "sha1", "sha224", "SHA256", "RSA-SHA384", "sha512", "sha3-256", "ripemd160"];
const counting = (length) => Buffer.from(Array.from({ length }, (_, at) => at));
const hex = (bytes) => Buffer.from(bytes).toString("hex");

export async function hashesAgree() {
  const [reused, partial] = [Buffer.from("a"), crypto.createHash("sha256")];
  partial.update(reused);
  reused.fill("b");
  return [
    HASHES.map((name) => crypto.createHash(name).update("é").update("ff", "hex").digest("base64url")),
    HASHES.map((name) => ["", counting(200)].map((key) => crypto.createHmac(name, key).update("text").digest("hex"))),
    [
      partial.copy().update(reused).digest("hex"),
      partial.digest("hex"),
      outcome(() => partial.digest()),
      outcome(() => crypto.createHash("md5").update(1)),
    ],
    hex(await buffer(Readable.from(["a", "b"]).pipe(crypto.createHash("md5")))),
  ];
}

export async function keysAreDerived() {
  return [
    ["sha256", "md5"].map((name) => hex(crypto.pbkdf2Sync("secret", "salt", 20, 40, name))),
    hex(await promisify(crypto.pbkdf2)("", "", 1, 8, "sha1")),
    hex(crypto.scryptSync("secret", "salt", 20, { N: 16 })),
    hex(crypto.hkdfSync("sha256", "key", "", "info", 70)),
  ];
}

export async function randomValuesFillWhatIsAsked() {
  const filled = crypto.randomFillSync(Buffer.alloc(40), 4, 32);
  return [
    [
      crypto.randomBytes(70_000).subarray(-32).some(Boolean),
      (await promisify(crypto.randomBytes)(3)).length,
      crypto.randomUUID().length,
    ],
    [filled.readUInt32BE(0), filled.some(Boolean), filled.readUInt32BE(36)],
    [...new Set(Array.from({ length: 200 }, () => crypto.randomInt(5, 8)))].sort(),
    [[1], [2], [1, 1]].map((other) => outcome(() => crypto.timingSafeEqual(Buffer.of(1), Buffer.from(other)))),
  ];
}

export function aesWorksInChunksOfAnySize() {
  const kinds = [
    ["aes-256-cbc", 16],
    ["aes-128-ecb", 0],
    ["aes-192-ctr", 16],
    ["aes-256-gcm", 12],
    ["aes-128-gcm", 16],
  ];
  return kinds.map(([name, ivSize]) => {
    const start = (create, first = 0) => {
      const stage = create(name, counting(name.slice(4, 7) / 8).fill(first, 0, 1), Buffer.alloc(ivSize, 0xff));
      return name.endsWith("gcm") ? stage.setAAD(Buffer.from("head")) : stage;
    };
    const cipher = start(crypto.createCipheriv);
    const parts = [
      ...["", "Zoë", "x".repeat(28), "🦀".repeat(5)].map((part) => cipher.update(part, "utf8", "hex")),
      cipher.final("hex"),
    ];
    const tag = name.endsWith("gcm") && cipher.getAuthTag();
    const read = (first) => {
      const decipher = start(crypto.createDecipheriv, first);
      if (tag) decipher.setAuthTag(tag);
      return (
        parts
          .join("")
          .match(/.{2,14}/g)
          .map((part) => decipher.update(part, "hex", "hex"))
          .join("") + decipher.final("hex")
      );
    };
    return [parts, tag, read(0), outcome(() => read(1))];
  });
}

export function keysConvertBetweenForms({ keys, certificate }) {
  const describe = (key) => [
    key.type,
    key.asymmetricKeyType,
    key.asymmetricKeyDetails?.modulusLength,
    key.asymmetricKeyDetails?.namedCurve,
  ];
  const forms = Object.entries(keys).map(([kind, { pem }]) => {
    const [key, inner] = [crypto.createPrivateKey(pem), kind === "rsa" ? "pkcs1" : "sec1"];
    const [own, jwk, open] = [
      key.export({ type: inner, format: "pem" }),
      key.export({ format: "jwk" }),
      crypto.createPublicKey(key),
    ];
    const same = [crypto.createPrivateKey(own), crypto.createPrivateKey({ key: jwk, format: "jwk" })].map((other) =>
      other.equals(key),
    );
    const short = kind === "rsa" && crypto.createPublicKey(open.export({ type: "pkcs1", format: "pem" })).equals(open);
    return [describe(key), describe(open), own, jwk, same, short, open.export({ type: "spki", format: "pem" })];
  });
  const secret = crypto.createSecretKey("abc", "utf8");
  return [
    forms,
    describe(crypto.createPublicKey(certificate)),
    describe(secret),
    secret.export(),
    outcome(() => crypto.createPrivateKey("secret")).slice(0, 5),
  ];
}

export function signaturesVerifyBothWays({ keys }) {
  const pss = { padding: crypto.constants.RSA_PKCS1_PSS_PADDING, saltLength: crypto.constants.RSA_PSS_SALTLEN_DIGEST };
  const checks = Object.values(keys).map(({ pem, signature }) => {
    const open = crypto.createPublicKey(pem);
    const roundTrip = (options) =>
      crypto.verify(
        "sha384",
        counting(9),
        { key: open, ...options },
        crypto.sign("sha384", counting(9), { key: pem, ...options }),
      );
    return [
      ["text", "other"].map((text) => crypto.createVerify("sha256").update(text).verify(open, signature, "base64")),
      crypto.verify("sha256", Buffer.from("text"), open, Buffer.from("nonsense")),
      roundTrip(pem === keys.p256.pem && { dsaEncoding: "ieee-p1363" }),
    ];
  });
  const { pem: key } = keys.rsa;
  const pair = crypto.generateKeyPairSync("ec", {
    namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "pem" },
  });
  return [
    checks,
    crypto.createSign("RSA-SHA256").update("text").sign(key, "base64"),
    crypto.verify("sha256", counting(9), { key, ...pss }, crypto.sign("sha256", counting(9), { key, ...pss })),
    crypto.verify("sha256", counting(9), pair.publicKey, crypto.sign("sha256", counting(9), pair.privateKey)),
    String(crypto.privateDecrypt(key, crypto.publicEncrypt(key, Buffer.from("secret")))),
  ];
}

export function twoPartiesAgreeOnASecret() {
  return ["prime256v1", "secp521r1"].map((curve) => {
    const [fixed, fresh] = [crypto.createECDH(curve), crypto.createECDH(curve)];
    fixed.setPrivateKey("0102030405", "hex");
    const theirs = fixed.computeSecret(fresh.generateKeys("base64"), "base64");
    return [theirs.equals(fresh.computeSecret(fixed.getPublicKey())), fixed.computeSecret(fixed.getPublicKey(), null, "hex")];
  });
}
