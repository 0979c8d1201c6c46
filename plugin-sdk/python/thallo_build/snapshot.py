"""The component that componentize-py makes: Python, with its memory after the project's top-level code has run.

Making one compiles all of Python to machine code, and the node then does so again, which takes many seconds. So a
build keeps the last snapshot if the top-level code would leave the same memory. The plugin then has the old snapshot
and the new files, and each instance takes the edited functions from those: see thallo_loader.edits.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path

from thallo_loader import layout

from . import outline
from .tools import clear, write_whole


class Snapshot:
    def __init__(self, folder: Path, inputs: str, project: Mapping[str, Path]) -> None:
        """`inputs` changes when anything but the project's files does."""
        self._folder = folder
        self.component = folder / "component.wasm"
        self._sources = {name: file.read_bytes() for name, file in project.items() if name.endswith(".py")}
        self._data = {name: _hash(file.read_bytes()) for name, file in project.items() if name not in self._sources}
        self._key = _hash(repr((inputs, list(project))).encode())

    def discard(self) -> None:
        clear(self._folder)

    def record(self, ran: Mapping[str, object], unread: Collection[str]) -> None:
        """Notes what the new component was made from. `unread` are the project's files that played no part."""
        for name, source in self._sources.items():
            write_whole(self._folder / "sources" / name, source)
        data = {name: digest for name, digest in self._data.items() if name not in unread}
        state = {"key": self._key, "ran": ran, "data": data}
        write_whole(self._folder / "state.json", json.dumps(state).encode())

    def edits(self) -> list[str] | None:
        """The loaded files that have been edited since the last snapshot, or None if a new one is needed."""
        try:
            state = json.loads((self._folder / "state.json").read_bytes())
            if state["key"] != self._key or not self.component.exists() or state["data"].items() - self._data.items():
                return None
            before = {name: (self._folder / "sources" / name).read_bytes() for name in self._sources}
        except (OSError, ValueError):
            return None
        edited = []
        for name in [name for name, source in self._sources.items() if source != before[name]]:
            file = f"{layout.PROJECT}/{name}"
            ran = state["ran"].get(file, [])
            if ran is None or not outline.is_same(before[name], self._sources[name], [tuple(it) for it in ran]):
                return None
            edited += [file] if file in state["ran"] else []
        return edited


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
