// package: sharp@0.35.6
// work: make a thumbnail
// result: [32, 24]
// fails: native addon -> it is a native addon. Use the crate image in a Rust plugin.
import sharp from "sharp";

export async function run() {
  const png = await sharp({ create: { width: 640, height: 480, channels: 3, background: "teal" } }).png().toBuffer();
  const { info } = await sharp(png).resize(32).toBuffer({ resolveWithObject: true });
  return [info.width, info.height];
}
