"""Keeps secrets and junk out of a plugin, since anyone who has its file can read what it packs."""

import fnmatch
import subprocess
from pathlib import Path, PurePosixPath

_JUNK = ("*.wasm", "*.pyc", "*.pyi", "*.so", "*.log", "*.bak", "*~")
_DATABASES = ("*.db", "*.sqlite", "*.sqlite3", "*-wal", "*-shm", "*-journal", "*.rdb", "*.aof", "*.dump")
_KEYS = ("*.env", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.tfvars", "*.tfstate", "thallo.toml")
_SECRETS = ("id_rsa*", "id_ecdsa*", "id_ed25519*", "*secret*", "*credential*", "*service?account*", "token", "token.*")


def is_junk(name: str) -> bool:
    return _is_like(name, _JUNK)


def among(names: list[str], folder: Path, code: str) -> dict[str, str]:
    """The data files of `folder` that must not be packed unasked, each with the reason. `code` is a module there."""
    ignored = _ignored_by_git(folder, names, code)
    reasons = {name: _danger(name, folder / name) or "git ignores it" * (name in ignored) for name in names}
    return {name: reason for name, reason in reasons.items() if reason}


def _is_like(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatch(part, pattern) for part in name.lower().split("/") for pattern in patterns)


def _danger(name: str, file: Path) -> str | None:
    if PurePosixPath(name).name.startswith(".") or file.resolve().name.startswith("."):
        return "it is hidden"
    content = file.read_bytes()
    if _is_like(name, _DATABASES) or content.startswith(b"SQLite format 3"):
        return "it is a database"
    if _is_like(name, _KEYS + _SECRETS) or b"PRIVATE KEY" in content:
        return "it may hold a secret"
    return None


def _ignored_by_git(folder: Path, names: list[str], code: str) -> set[str]:
    if not names:
        return set()
    # git refuses paths beyond a symbolic link.
    names = [name for name in names if not any((folder / it).is_symlink() for it in Path(name).parents[:-1])]
    asked = "\0".join([code, *names]).encode()
    command = ["git", "check-ignore", "-z", "--stdin"]
    try:
        ended = subprocess.run(command, cwd=folder, input=asked, capture_output=True, check=False)
    except FileNotFoundError:
        return set()
    ignored = set(ended.stdout.decode().split("\0"))
    # A folder whose code is ignored too merely lies within some other repository.
    return set() if code in ignored else ignored
