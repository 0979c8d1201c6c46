"""What every step of the build needs: its errors, its messages, its cache and other programs."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

# How much of a failed program's output an error shows.
_LAST_LINES = 20


class BuildError(Exception):
    """Its text is all that the user sees, so it names the cause and what to do."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def cache_folder() -> Path:
    """Holds what is slow to make and the same for every project of this user."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(usual).expanduser() / "thallo" / "python"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes builds that run at the same time take turns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another build, which holds {path}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_whole(path: Path, content: bytes) -> None:
    """Writes so that neither another build nor an interrupted one ever leaves half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)


def run(command: Sequence[str | Path], folder: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Gives the program's stdout. Its stderr is shown only if it fails."""
    name = Path(command[0]).name
    try:
        ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BuildError(f"cannot run {name}: {error.strerror}") from None
    if ended.returncode != 0:
        lines = [f"    {line}" for line in ended.stderr.splitlines()[-_LAST_LINES:]]
        raise BuildError("\n".join([f"{name} failed:", *lines]))
    return ended.stdout


def pip() -> list[str]:
    """The command for pip, which knows the user's index and credentials. uv makes environments without it."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if uv := shutil.which("uv"):
        return [uv, "tool", "run", "pip"]
    if program := shutil.which("pip3") or shutil.which("pip"):
        return [program]
    raise BuildError(f"neither pip nor uv is installed. Run `{sys.executable} -m ensurepip`")


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The files below `folder`, less hidden ones, caches and virtual environments. It follows links, but no loops."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        # A name that is not printable may not be UTF-8, which a plugin's files must be.
        if entry.name.startswith(".") or entry.name in ("__pycache__", "node_modules") or not entry.name.isprintable():
            continue
        if os.path.isfile(entry):
            yield entry.name
        elif os.path.isdir(entry) and os.access(entry, os.R_OK) and not Path(entry, "pyvenv.cfg").exists():
            yield from (f"{entry.name}/{name}" for name in walk(Path(entry), above | {real}))


def place(files: Mapping[str, Path], folder: Path, link: bool = True) -> None:
    """Puts each file below `folder`, under its name. Links make that quick, where the file system allows them."""
    for parent in {os.path.dirname(name) for name in files} | {""}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        (folder / name).unlink(missing_ok=True)
        if link:
            with suppress(OSError):
                os.link(file.resolve() if file.is_symlink() else file, folder / name)
                continue
        shutil.copyfile(file, folder / name)


def clear(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def digest(folder: Path) -> str:
    """Changes when a file below `folder` does."""
    return hashlib.sha256(repr([(name, (folder / name).read_bytes()) for name in walk(folder)]).encode()).hexdigest()
