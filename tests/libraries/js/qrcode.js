// package: qrcode@1.5.4
// work: draw a QR code as PNG
// plugin: documents
// result: ["PNG", 132]
import QRCode from "qrcode";

export async function run() {
  const png = await QRCode.toBuffer("https://example.com/pay");
  return [png.toString("latin1", 1, 4), png.readUInt32BE(16)];
}
