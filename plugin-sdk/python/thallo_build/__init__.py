"""Builds a plugin from a Python project. `thallo plugin build` runs this on the Python of the project's `.venv`."""

import sys

if sys.version_info < (3, 11):  # noqa: UP036 - the other modules would fail with a SyntaxError.
    sys.exit(f"the build needs Python 3.11 or later, and {sys.executable} is older")
