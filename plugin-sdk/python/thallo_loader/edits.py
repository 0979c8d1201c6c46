"""Lets a snapshot outlive edits to functions that did not run while it was made. thallo_build.snapshot says why.

During the build, this notes the project's functions and which of them ran. In a node, it gives the functions of each
edited file their new code.
"""

import gc
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from . import layout

# The one of sys.monitoring's ids that has no assigned use.
_TOOL = 4
# The guest has it, but not every Python that runs the build or checks types.
_monitoring: Any = getattr(sys, "monitoring", None)
_EDITED = f"{layout.BYTECODE}/{layout.EDITED}"

# By file: the code of the module, and the functions that exist in the snapshot.
_modules: dict[str, CodeType] = {}
_functions: dict[str, list[FunctionType]] = {}
# By id, since equal code may stand in two files.
_ran: dict[int, CodeType] = {}


class _TrackingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        module = super().get_code(fullname)
        if module is not None and _find_in_project in sys.path_hooks:
            _modules[self.path] = module
            _watch(module, _monitoring.events.PY_START)
        return module


def _find_in_project(folder: str) -> FileFinder:
    if not _is_in_project(folder) or not os.path.isdir(folder):
        raise ImportError("not a folder of the project")
    return FileFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_TrackingLoader, [".py"]))


def _is_in_project(path: str) -> bool:
    return f"{path}/".startswith(f"{layout.PROJECT}/")


def _watch(module: CodeType, events: int) -> None:
    for code in _tree(module):
        _monitoring.set_local_events(_TOOL, code, events)


def _children(code: CodeType) -> list[CodeType]:
    return [it for it in code.co_consts if isinstance(it, CodeType)]


def _tree(code: CodeType) -> list[CodeType]:
    return [code, *(it for child in _children(code) for it in _tree(child))]


def _on_start(code: CodeType, _offset: int) -> object:
    _ran[id(code)] = code
    return _monitoring.DISABLE


@contextmanager
def tracking() -> Iterator[None]:
    _monitoring.use_tool_id(_TOOL, "thallo")
    _monitoring.register_callback(_TOOL, _monitoring.events.PY_START, _on_start)
    sys.path_hooks.insert(0, _find_in_project)
    sys.path_importer_cache.pop(layout.PROJECT, None)
    yield
    sys.path_hooks.remove(_find_in_project)
    for module in _modules.values():
        _watch(module, 0)
    for it in gc.get_objects():
        if type(it) is FunctionType and _is_in_project(it.__code__.co_filename):
            _functions.setdefault(it.__code__.co_filename, []).append(it)


def functions_that_ran() -> dict[str, list[tuple[str, int]] | None]:
    """The name and first line of each, for every file that was loaded. None means that no edit to the file is safe."""
    ran: dict[str, list[tuple[str, int]] | None] = dict.fromkeys(_functions)
    for file, module in _modules.items():
        known = {id(code): code for code in _tree(module)}
        # A decorator may have read a function's source, or made other code from it.
        is_plain = file not in linecache.cache and all(id(it.__code__) in known for it in _functions.get(file, []))
        ran[file] = [(it.co_name, it.co_firstlineno) for key, it in known.items() if key in _ran] if is_plain else None
    return ran


def apply() -> None:
    if not os.access(_EDITED, os.F_OK):
        return
    with open(_EDITED, encoding="utf-8") as listing:
        files = listing.read().splitlines()
    for file in files:
        with open(file, "rb") as source:
            replacements = dict(_pair(_modules[file], compile(source.read(), file, "exec", dont_inherit=True)))
        # Functions that were not edited get new code too, since their lines may have moved.
        for function in _functions.get(file, []):
            function.__code__ = replacements.get(id(function.__code__), function.__code__)


def _pair(old: CodeType, new: CodeType) -> Iterator[tuple[int, CodeType]]:
    """The id of each old piece of code, with the new. What ran is unchanged, so it holds the same functions in order."""
    yield id(old), new
    if id(old) in _ran:
        for children in zip(_children(old), _children(new), strict=True):
            yield from _pair(*children)
