"""Finds the modules and files that source code names.

This reads text and does not parse it, since the code may have syntax that is newer than the Python that runs the
build. It may find too much, which only makes the plugin larger.
"""

import re
from pathlib import Path, PurePosixPath

_IMPORT = re.compile(r"import\b[ \t]*([\w., \t]*)")
_FROM = re.compile(r"from\s+(\w+)[\w.]*")
_IMPORT_CALL = re.compile(r"""(?:import_module|__import__)\(\s*["'](\w+)""")
_STRING = re.compile(r"""(\w\[|\.get\()?(["'])((?:\\.|(?!\2)[^\\\n])*)\2(:)?""")


def read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def is_test(name: str) -> bool:
    """Tests are packed with their package, but what they import is not."""
    path = PurePosixPath(name)
    return "tests" in path.parts[1:] or path.name in ("conftest.py", "tests.py") or path.name.startswith("test_")


def imports(source: str) -> set[str]:
    """The top-level modules that `source` imports, at any depth of its functions."""
    source = source.replace("\\\n", " ")
    names = set(_IMPORT_CALL.findall(source))
    for found in _IMPORT.finditer(source):
        line = source[source.rfind("\n", 0, found.start()) + 1 : found.start()]
        before = line.replace(";", ":").rpartition(":")[2].strip()
        if not before:
            names.update(part.split()[0].partition(".")[0] for part in found[1].split(",") if part.strip())
        elif origin := _FROM.fullmatch(before):
            names.add(origin[1])
    return names


def strings(source: str) -> set[str]:
    """The one-line strings of `source`, less the keys of dictionaries: `row["data"]` does not mean a folder."""
    return {text for lookup, _, text, colon in _STRING.findall(source) if text and not lookup and not colon}


def modules_in(texts: set[str]) -> set[str]:
    """The top-level modules that strings such as "shop.settings", "shop:app" or f"shop.{name}" may name."""
    return {found[1] for text in texts if (found := re.fullmatch(r"(\w+)([.:][\w.:{}%]*)?", text))}
