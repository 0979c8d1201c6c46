# package: reportlab==5.2.0 pypdf==7.4.2
# work: write a PDF, and extract its text
# result: "Invoice {id}"
# fails: No module named 'PIL' -> it imports Pillow. Use fpdf2.
import io

from pypdf import PdfReader
from reportlab.pdfgen.canvas import Canvas


def run(job):
    canvas = Canvas(io.BytesIO())
    canvas.drawString(50, 700, f"Invoice {job['id']}")
    return PdfReader(io.BytesIO(canvas.getpdfdata())).pages[0].extract_text().strip()
