"""Makes bytecode for thallo_build.bytecode, which says why."""

import marshal
import os
import warnings
from contextlib import suppress
from importlib.util import MAGIC_NUMBER

# The flags of bytecode that is never checked against its source, and room for the hash that would check it.
_HEADER = MAGIC_NUMBER + b"\1\0\0\0" + bytes(8)
# Windows, terminals and installers, none of which a plugin has.
_UNUSED = {"__pycache__", "curses", "ensurepip", "idlelib", "pydoc_data", "site-packages", "test"}
_UNUSED |= {"tkinter", "turtle.py", "turtledemo", "venv", "config-3.14-wasm32-wasi"}


def compile_folder(folder: str) -> None:
    """Replaces each NAME.py with NAME.pyc, which is empty if the source does not compile."""
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            path = f"{folder}/{name}"
            # If the compiler traps, this empty file stays, and the next run goes on with the others.
            open(f"{path}c", "wb").close()
            with open(path, "rb") as source, open(f"{path}.partial", "wb") as bytecode:
                bytecode.write(_compile(source.read()))
            os.replace(f"{path}.partial", f"{path}c")
            os.remove(path)


def _compile(source: bytes) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            # An import gives the code the name of its file.
            return _HEADER + marshal.dumps(compile(source, "", "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return b""


def copy_standard_library(folder: str) -> None:
    """Copies it to `folder`/stdlib, and each module to `folder` too, under the hash of its source."""
    from hashlib import sha256

    for parent, folders, names in os.walk("/python"):
        folders[:] = set(folders) - _UNUSED
        copy = f"{folder}/stdlib{parent.removeprefix('/python')}"
        os.makedirs(copy)
        for name in set(names) - _UNUSED:
            with open(f"{parent}/{name}", "rb") as file:
                content = file.read()
            _create(f"{copy}/{name}", content)
            if name.endswith(".py"):
                _create(f"{folder}/{sha256(content).hexdigest()}.py", content)


def _create(path: str, content: bytes) -> None:
    """A file that is there already has the same content, and may be a link to a package's own."""
    with suppress(FileExistsError), open(path, "xb") as file:
        file.write(content)
