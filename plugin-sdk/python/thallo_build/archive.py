"""The section `thallo:files`, whose top-level folders the node shows to the guest."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_SECTION_NAME = b"thallo:files"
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
    head = leb128(len(_SECTION_NAME)) + _SECTION_NAME + bytes([_FORMAT])
    shutil.copyfile(component, output)
    with output.open("ab") as plugin, archive.open("rb") as files:
        # 0 is the id of a custom section.
        plugin.write(b"\0" + leb128(len(head) + archive.stat().st_size) + head)
        shutil.copyfileobj(files, plugin)


def leb128(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + leb128(number >> 7)
