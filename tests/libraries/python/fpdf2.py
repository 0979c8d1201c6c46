# package: fpdf2==2.9.0 pypdf==7.4.2
# work: write a PDF with a table, and extract its text
# plugin: computing
# result: ["Invoice", "{id}", "Tea", "9.50"]
import io

from fpdf import FPDF
from pypdf import PdfReader


def run(job):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica", size=12)
    pdf.cell(text=f"Invoice {job['id']}", new_x="LMARGIN", new_y="NEXT")
    with pdf.table() as table:
        table.row(["Tea", "9.50"])
    return PdfReader(io.BytesIO(pdf.output())).pages[0].extract_text().split()
