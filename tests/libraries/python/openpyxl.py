# package: openpyxl==3.1.5
# work: write a workbook, and read it back
# plugin: computing
# result: [["{id}", 9.5, "=B1*2"], true]
import io

from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font


def run(job):
    workbook, file = Workbook(), io.BytesIO()
    workbook.active.append([job["id"], 9.5, "=B1*2"])
    workbook.active["A1"].font = Font(bold=True)
    workbook.save(file)
    sheet = load_workbook(file).active
    return [[cell.value for cell in sheet[1]], sheet["A1"].font.bold]
