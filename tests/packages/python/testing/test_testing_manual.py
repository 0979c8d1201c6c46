"""Runs the Python of the guide to testing handlers, and the test of a new project."""

import re
import shutil
import subprocess
import sys

from support import ROOT


def output_of_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-W", "error"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_the_guides_tests_pass(tmp_path):
    guide = (ROOT / "docs/guides/testing-handlers.md").read_text()
    for name, code in re.findall(r"(?ms)^```python (\S+)\n(.*?)^```", guide):
        (tmp_path / name).write_text(code)
    assert "= 6 passed in" in (output := output_of_pytest(tmp_path)), output


def test_the_test_of_a_new_project_passes(tmp_path):
    shutil.copytree(ROOT / "host/kit/python/project", tmp_path, dirs_exist_ok=True)
    assert "= 1 passed in" in (output := output_of_pytest(tmp_path)), output
