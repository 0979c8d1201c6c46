// package: pdfkit@0.21.0 pdf-lib@1.17.1
// work: write a PDF in a standard font
// plugin: documents
// result: "{id}"
import { buffer } from "node:stream/consumers";
import { PDFDocument } from "pdf-lib";
import PDFKit from "pdfkit";

export async function run({ id }) {
  const pdf = new PDFKit({ info: { Title: id } });
  pdf.font("Times-Bold").text("Invoice").end();
  return (await PDFDocument.load(await buffer(pdf))).getTitle();
}
