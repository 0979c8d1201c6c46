# package: python-dotenv==1.2.5
# work: make a folder in /tmp at the top level, and read settings from it
# plugin: telemetry
# result: "{id}"
import os
from pathlib import Path

from dotenv import dotenv_values, load_dotenv

load_dotenv()
os.makedirs("/tmp/settings", exist_ok=True)


def run(job):
    Path("/tmp/settings/job.env").write_text(f"JOB={job['id']}\n")
    return dotenv_values("/tmp/settings/job.env")["JOB"]
