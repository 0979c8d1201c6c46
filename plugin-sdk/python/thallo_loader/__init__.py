"""The guest's half of the build, whose other half is thallo_build. thallo_entry calls these functions."""

import sys
from importlib import import_module
from types import ModuleType

from . import edits, late_imports

# The files of the modules that are loaded whatever the project is.
ALWAYS_LOADED: list[str] = []


def import_plugin() -> ModuleType:
    """Runs the project's top-level code, and imports the libraries that its functions would."""
    ALWAYS_LOADED.extend(getattr(module, "__file__", "") for module in list(sys.modules.values()))
    plugin = import_module("plugin")
    import_libraries()
    return plugin


def import_libraries() -> None:
    """Tries each import of the project that has not run yet, without running any more of the project."""
    late_imports.check("plugin")


def warn(error: BaseException) -> None:
    """Has the build show an error of the top-level code, which an instance may not meet."""
    late_imports.PROBLEMS.append(late_imports.describe(error, is_fatal=False))


def start_instance() -> None:
    """Call this before an instance's first job."""
    edits.apply()
