// package: pdf-lib@1.17.1
// work: write a PDF with a form, and read the form back
// plugin: documents
// result: [1, "{id}"]
import { PDFDocument, StandardFonts } from "pdf-lib";

export async function run({ id }) {
  const pdf = await PDFDocument.create();
  const page = pdf.addPage();
  page.drawText("Invoice", { x: 50, y: 700, font: await pdf.embedFont(StandardFonts.HelveticaBold) });
  const field = pdf.getForm().createTextField("number");
  field.setText(id);
  field.addToPage(page);
  const copy = await PDFDocument.load(await pdf.save());
  return [copy.getPageCount(), copy.getForm().getTextField("number").getText()];
}
