// package: jimp@1.6.1
// work: resize a PNG into a JPEG
// plugin: documents
// result: [32, 24]
import { Jimp } from "jimp";

export async function run() {
  const png = await new Jimp({ width: 160, height: 120, color: 0x008080ff }).getBuffer("image/png");
  const jpeg = await (await Jimp.read(png)).resize({ w: 32 }).getBuffer("image/jpeg");
  const { width, height } = await Jimp.read(jpeg);
  return [width, height];
}
