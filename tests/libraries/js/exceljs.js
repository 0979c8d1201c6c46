// package: exceljs@4.4.0
// work: write a workbook, and read it back
// plugin: documents
// result: ["{id}", 9.5]
import ExcelJS from "exceljs";

export async function run({ id }) {
  const workbook = new ExcelJS.Workbook();
  workbook.addWorksheet("Sales").addRow([id, 9.5]);
  const copy = await new ExcelJS.Workbook().xlsx.load(await workbook.xlsx.writeBuffer());
  return copy.getWorksheet("Sales").getRow(1).values.slice(1);
}
