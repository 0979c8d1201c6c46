"""Lays out the guest's files: as folders for componentize-py, and as an archive for the plugin.

The libraries are most of the files and seldom change, so both forms of them are kept from one build to the next.
"""

import os
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from thallo_loader import layout

from . import archive
from .bytecode import Bytecode
from .libraries import Libraries
from .tools import clear, digest, place, write_whole

# Python imports this as it starts, so even the SDK is loaded from bytecode.
_STARTUP = f"import sys\nsys.pycache_prefix = {layout.BYTECODE!r}\nsys.dont_write_bytecode = True\n"
# The bytecode of these modules of the standard library is large, and jobs seldom import them late.
_SELDOM_LATE = {"_pydatetime", "_pydecimal", "_pyio", "_pyrepl", "bdb", "ctypes", "doctest", "mailbox", "modulefinder"}
_SELDOM_LATE |= {"multiprocessing", "optparse", "pdb", "pickletools", "pstats", "pydoc", "trace", "unittest", "wsgiref"}

Files = Mapping[str, Path]


class Stage:
    def __init__(self, folder: Path, sdk: Files, project: Files, libraries: Libraries, bytecode: Bytecode) -> None:
        self._folder = folder
        self._bytecode = bytecode
        self._project = project
        self._own = _below(layout.SDK, sdk) | _below(layout.PROJECT, project)
        self._packages = _below(layout.PACKAGES, libraries.files)
        self._key = f"{bytecode.folder.name} {libraries.fingerprint} {digest(Path(__file__).parent)}"
        self._archive = folder / "libraries.zip"
        self.folders = [self._path(it) for it in (layout.SDK, layout.PROJECT, layout.PACKAGES, layout.BYTECODE)]
        self.report = self._path(layout.BYTECODE) / layout.REPORT
        self.uncompiled = self._path(layout.BYTECODE) / layout.UNCOMPILED

    def lay_out(self) -> None:
        """Makes the folders. The guest is left to compile what is in `uncompiled`."""
        sources = dict(self._own)
        if not self.has_libraries():
            sources |= self._packages
        self._bytecode.compile(sources)
        if not self.has_libraries():
            clear(self._folder)
            place(self._packages | self._library_bytecode(), self._folder)
        for guest in (layout.SDK, layout.PROJECT):
            clear(self._path(guest))
            clear(self._path(layout.BYTECODE + guest))
        # Copies, so that top-level code cannot change the project.
        place(self._own, self._folder, link=False)
        for name in self._own:
            os.utime(self._folder / name, (0, time.time()))
        place(_below(layout.BYTECODE, self._bytecode.of(self._own)), self._folder)
        place(self._bytecode.missing(sources), clear(self.uncompiled))
        self._path(layout.PACKAGES).mkdir(exist_ok=True)
        (self._path(layout.SDK) / "sitecustomize.py").write_text(_STARTUP)
        self.report.unlink(missing_ok=True)

    def unread(self) -> set[str]:
        """The project's files that nothing has read since `lay_out`, which set their times of access to 0."""
        folder = self._path(layout.PROJECT)
        files = {name: folder / name for name in self._project}
        unread = {name for name, file in files.items() if file.exists() and file.stat().st_atime == 0}
        # The guest always reads the plugin's module. If that left no trace, this file system keeps no such times.
        return set() if unread & {"plugin.py", "plugin/__init__.py"} else unread

    def pack_libraries(self, always_loaded: Collection[str]) -> None:
        """`always_loaded` are the files of modules that are in every snapshot, and so need no bytecode."""
        if self.has_libraries():
            return
        place(self._library_bytecode(), self._folder)
        files = self._standard_library()
        late = {name: file for name, file in files.items() if f"/{name}" not in always_loaded}
        late = {name: file for name, file in late.items() if name.split("/")[1].removesuffix(".py") not in _SELDOM_LATE}
        compiled = _below(layout.BYTECODE, self._bytecode.of(late | self._packages))
        self._archive.unlink(missing_ok=True)
        archive.add(self._archive, files | self._packages | compiled)
        write_whole(self._folder / "key", self._key.encode())

    def pack(self, edited: list[str], output: Path) -> None:
        """Makes the whole archive. `edited` are the files that differ from those in the snapshot."""
        files = self._own | _below(layout.BYTECODE, self._bytecode.of(self._own))
        if edited:
            write_whole(self._folder / layout.EDITED, "\n".join(edited).encode())
            files |= _below(layout.BYTECODE, {layout.EDITED: self._folder / layout.EDITED})
        shutil.copyfile(self._archive, output)
        archive.add(output, files)

    def has_libraries(self) -> bool:
        key = self._folder / "key"
        return key.exists() and key.read_text() == self._key and self._archive.exists()

    def _library_bytecode(self) -> dict[str, Path]:
        return _below(layout.BYTECODE, self._bytecode.of(self._standard_library() | self._packages))

    def _standard_library(self) -> dict[str, Path]:
        return _below(layout.STANDARD_LIBRARY, self._bytecode.standard_library())

    def _path(self, guest: str) -> Path:
        return self._folder / guest.lstrip("/")


def _below(guest: str, files: Files) -> dict[str, Path]:
    return {f"{guest.lstrip('/')}/{name}": file for name, file in files.items()}
