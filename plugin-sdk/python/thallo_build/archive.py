"""The sections that a build adds to the component: its files, and what the node needs to read Python's stack."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from thallo_loader import layout

_FILES, _INTERPRETER = b"thallo:files", b"thallo:interpreter"
_FORMAT = 1


def add(archive: Path, files: Mapping[str, Path]) -> None:
    """Adds to a zip archive, or makes one. It has no times or owners, so the same files give the same bytes."""
    with ZipFile(archive, "a") as opened:
        for name, file in sorted(files.items()):
            # An extension is linked into the component. An import only needs to see that its file is there.
            content = file.read_bytes()
            is_linked = name.endswith(".so") and content.startswith(b"\0asm")
            opened.writestr(ZipInfo(name), b"" if is_linked else content, ZIP_DEFLATED)


def attach(component: Path, archive: Path, output: Path) -> None:
    libraries = [f"{layout.PACKAGES}/", f"{layout.STANDARD_LIBRARY}/"]
    interpreter = json.dumps({"cpython-3.14": {"project": f"{layout.PROJECT}/", "libraries": libraries}}).encode()
    shutil.copyfile(component, output)
    with output.open("ab") as plugin, archive.open("rb") as files:
        plugin.write(_section_head(_INTERPRETER, len(interpreter)) + interpreter)
        plugin.write(_section_head(_FILES, 1 + archive.stat().st_size) + bytes([_FORMAT]))
        shutil.copyfileobj(files, plugin)


def _section_head(name: bytes, size: int) -> bytes:
    sized_name = leb128(len(name)) + name
    # 0 is the id of a custom section.
    return b"\0" + leb128(len(sized_name) + size) + sized_name


def leb128(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + leb128(number >> 7)
