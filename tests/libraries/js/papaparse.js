// package: papaparse@5.7.2
// work: write and parse CSV
// plugin: data
// result: [{"name": "Zoë, Ltd", "total": 9.5}]
import Papa from "papaparse";

export function run() {
  return Papa.parse(Papa.unparse([{ name: "Zoë, Ltd", total: 9.5 }]), { header: true, dynamicTyping: true }).data;
}
