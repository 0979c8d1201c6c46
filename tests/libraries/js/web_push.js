// package: web-push@4.0.0
// work: sign and encrypt a notification
// plugin: crypto
// result: ["aes128gcm", 105]
import { generateRequestDetails, generateVAPIDKeys } from "web-push";

export function run() {
  const keys = { p256dh: generateVAPIDKeys().publicKey, auth: Buffer.alloc(16).toString("base64url") };
  const vapidDetails = { subject: "mailto:push@example.com", ...generateVAPIDKeys() };
  const { headers, body } = generateRequestDetails({ endpoint: "https://push.example.com/1", keys }, "hi", { vapidDetails });
  return [headers["Content-Encoding"], body.length];
}
