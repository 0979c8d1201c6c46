"""Makes the standard library whole, where WASI leaves a part of it out.

Each module here stands for the part of a standard module that is written in C: `socket.py` for `_socket`, and so on.
The names in its `__all__` are set on that module when something first imports it. So the standard library's own
`socket`, `ssl`, `selectors`, `threading` and `asyncio` run unchanged on top, and a plugin loads only what it uses.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each standard module, and the module here that amends or replaces it.
_AMENDMENTS = {
    "_bz2": "bz2",
    "_multiprocessing": "multiprocessing",
    "_posixshmem": "multiprocessing",
    "_queue": "queue",
    "_signal": "signal",
    "_socket": "socket",
    "_ssl": "ssl",
    "_thread": "thread",
    "asyncio": "asyncio",
    "ctypes": "ctypes",
    "ctypes.util": "ctypes_util",
    "errno": "errno",
    "fcntl": "fcntl",
    "grp": "grp",
    "hashlib": "hashlib",
    "mmap": "mmap",
    "multiprocessing.pool": "thread_pool",
    "os": "os",
    "pwd": "pwd",
    "resource": "resource",
    "select": "select",
    "termios": "termios",
    "time": "time",
}
# The real ones of these cannot load.
_REPLACED = ("ctypes", "ctypes.util")


def install() -> None:
    """Must run before anything imports `threading`."""
    if "threading" in sys.modules:
        raise ImportError("`threading` was imported before the plugin's threads were set up")
    # The import system keeps the real `_thread`, so that it never waits for a thread that cannot run.
    native = sys.modules["_thread"]
    sys.modules["_thread"] = ModuleType("_thread")
    vars(sys.modules["_thread"]).update(vars(native))
    for name in [name for name in _AMENDMENTS if name in sys.modules]:
        _amend(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


def _amend(module: ModuleType) -> None:
    ours = import_module(f"{__name__}.{_AMENDMENTS[module.__name__]}")
    vars(module).update({name: getattr(ours, name) for name in ours.__all__})


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _AMENDMENTS:
            return None
        # Some libraries add a finder of the old kind, with no `find_spec`, which Python itself passes over.
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        found = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, found), None) or ModuleSpec(name, None)
        spec.loader = _Loader(None if name in _REPLACED else spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads the real module, if there is one, and then amends it."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._real and self._real.create_module(spec)  # type: ignore[no-any-return]

    def exec_module(self, module: ModuleType) -> None:
        if self._real:
            self._real.exec_module(module)
        _amend(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)
