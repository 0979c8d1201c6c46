"""What componentize-py imports. It saves the memory that results, which is the snapshot."""

import json
import sys

from . import ALWAYS_LOADED, compiler, edits, late_imports, layout

__all__ = ["WitWorld"]


def _report(**fields: object) -> None:
    """componentize-py shows only 10 kB of the guest's output, and none if the build succeeds."""
    with open(f"{layout.BYTECODE}/{layout.REPORT}", "w", encoding="utf-8") as file:
        json.dump(fields, file)


compiler.compile_folder(f"{layout.BYTECODE}/{layout.UNCOMPILED}")
_failure = None
try:
    with edits.tracking():
        from thallo_entry import WitWorld
except BaseException as error:  # noqa: BLE001 - `sys.exit()` too must be explained.
    _failure = late_imports.describe(error)
if _failure:
    if _failure["missing"]:
        # So that one build names every module that is missing.
        late_imports.check("plugin")
    _report(problems=[_failure, *(it for it in late_imports.PROBLEMS if it["missing"] != _failure["missing"])])
    raise RuntimeError("see the report")
_report(problems=late_imports.PROBLEMS, ran=edits.functions_that_ran(), always_loaded=ALWAYS_LOADED)

# These are not in a built plugin, and each late import would look for them.
sys.path[:] = [path for path in sys.path if path not in ("/world", layout.BYTECODE, "/4") and "/python/lib" not in path]
