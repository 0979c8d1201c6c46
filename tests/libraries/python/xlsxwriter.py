# package: XlsxWriter==3.3.7
# work: write a workbook with a chart, through temporary files
# plugin: computing
# result: true
import io
import zipfile

import xlsxwriter


def run(job):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet, chart = workbook.add_worksheet(), workbook.add_chart({"type": "line"})
        sheet.write_column("A1", [1, 4, 9])
        chart.add_series({"values": "=Sheet1!$A$1:$A$3"})
        sheet.insert_chart("C1", chart)
    return b"<c:v>9</c:v>" in zipfile.ZipFile(file).read("xl/charts/chart1.xml")
