// package: jszip@3.10.2
// work: write a zip archive, and read it back
// plugin: documents
// result: "{id}"
import JSZip from "jszip";

export async function run({ id }) {
  const archive = await new JSZip().file("id.txt", id).generateAsync({ type: "nodebuffer", compression: "DEFLATE" });
  return (await JSZip.loadAsync(archive)).file("id.txt").async("string");
}
