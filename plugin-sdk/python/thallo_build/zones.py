"""Time zones for `zoneinfo`, which falls back on the package tzdata where the system has none."""

import zoneinfo
from pathlib import Path

from .tools import BuildError, cache_folder, locked, pip, run, say, walk, write_whole


def tzdata(scratch: Path) -> dict[str, Path]:
    """The files of a package tzdata, made from this machine's zones or else downloaded."""
    zones = {}
    for key in sorted(zoneinfo.available_timezones() - {"localtime"}):
        for file in (Path(folder, key) for folder in reversed(zoneinfo.TZPATH)):
            if file.is_file():
                zones[key] = file
    if not zones:
        return _download()
    files = {f"tzdata/zoneinfo/{key}": file for key, file in zones.items()}
    empty, index = scratch / "empty", scratch / "zones"
    for file, content in ((empty, b""), (index, "".join(f"{key}\n" for key in zones).encode())):
        if not file.exists() or file.read_bytes() != content:
            write_whole(file, content)
    packages = {"tzdata", *(name.rpartition("/")[0] for name in files)}
    return {**files, **{f"{package}/__init__.py": empty for package in packages}, "tzdata/zones": index}


def _download() -> dict[str, Path]:
    folder = cache_folder() / "tzdata"
    with locked(cache_folder() / "tzdata.lock"):
        if not folder.exists():
            say("downloading time zones, since this machine has none")
            try:
                run([*pip(), "install", "--quiet", "--no-compile", f"--target={folder}", "tzdata"])
            except BuildError as error:
                raise BuildError(f"zoneinfo needs time zones: install the package tzdata. {error}") from None
    return {name: folder / name for name in walk(folder)}
