"""Chooses the installed packages that go into a plugin, and gets their extensions."""

import hashlib
import json
from pathlib import Path

from . import rust, zones
from .packages import Installed, Package
from .project import Project
from .tools import BuildError, write_whole


class Libraries:
    def __init__(self, project: Project, scratch: Path) -> None:
        self.installed = installed = Installed()
        imported = installed.providing(project.imports - {"thallo"})
        needed = installed.with_requirements(imported + installed.declared(project.dependencies))
        self.packed = sorted(installed.with_optional(needed, project.named), key=lambda package: package.name)
        # The errors of the Rust extensions that did not build, by package. They matter only if an import fails.
        self.unbuilt: dict[str, str] = {}
        # Holds those that the last build could do without, which are not worth minutes of every build.
        self._tolerated = scratch / "unbuilt.json"
        self._errors: dict[str, str] = json.loads(self._tolerated.read_bytes()) if self._tolerated.exists() else {}
        self._tolerated.unlink(missing_ok=True)
        modules = project.imports.union(project.named, *(package.imports for package in self.packed))
        self.left_out = sorted(it.name for it in {*needed, *installed.providing(modules)} if it.cannot_run)

        made: dict[str, Path] = {}
        for package in self.packed:
            if package.is_rust:
                made |= self._build_extension(package)
        if "zoneinfo" in modules:
            if tzdata := installed.by_name.get("tzdata"):
                self.packed += [tzdata] if tzdata not in self.packed else []
            else:
                made |= zones.tzdata(scratch)

        # By their paths below site-packages.
        self.files = {name: file for package in self.packed for name, file in package.files.items()} | made
        stamps = [(name, file.stat().st_mtime_ns) for name, file in sorted(made.items())]
        self.fingerprint = hashlib.sha256(repr(([it.fingerprint for it in self.packed], stamps)).encode()).hexdigest()

    def _build_extension(self, package: Package) -> dict[str, Path]:
        [stem] = package.extensions.values()
        release = f"{package.name} {package.version}"
        if release not in self._errors:
            try:
                return {f"{stem}.cpython-314-wasm32-wasi.so": rust.library(package.name, package.version)}
            except BuildError as error:
                self._errors[release] = str(error)
        self.unbuilt[package.name] = self._errors[release]
        return {}

    def note_success(self) -> None:
        write_whole(self._tolerated, json.dumps(self._errors).encode())
