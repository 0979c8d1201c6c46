# package: zipfile tempfile csv
# work: write a CSV file into a zip archive in a temporary folder, and read it back
# plugin: standard
# result: [{"id": "{id}", "name": "Zoë"}]
import csv
import io
import tempfile
import zipfile
from pathlib import Path


def run(job):
    with tempfile.TemporaryDirectory() as folder:
        report, path = Path(folder, "report.csv"), Path(folder, "export.zip")
        with report.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file).writerows([["id", "name"], [job["id"], "Zoë"]])
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(report, report.name)
        with zipfile.ZipFile(path) as archive, archive.open("report.csv") as file:
            return list(csv.DictReader(io.TextIOWrapper(file, "utf-8-sig")))
