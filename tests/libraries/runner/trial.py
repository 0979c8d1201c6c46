"""Builds and runs groups of cases, and finds the cases to blame when a whole group fails."""

import hashlib
import sys
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import native, node
from .cases import FOLDER, Case
from .outcome import Outcome
from .projects import PROJECTS, BuildFailed, Project
from .servers import Servers


@dataclass(frozen=True)
class Trial:
    thallo: Path
    work: Path
    servers: Servers
    is_native: bool
    # The versions that each case was tried with, by its label.
    versions: dict[str, dict[str, str]] = field(default_factory=dict)
    # Set by Ctrl-C, so that a build which it ended is not tried again in two.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def run(self, name: str, cases: list[Case]) -> list[Outcome]:
        """Tries the cases in one plugin. If that fails as a whole, it tries them again in two."""
        if self.interrupted.is_set():
            return []
        started = time.monotonic()
        project = PROJECTS[cases[0].language](self.thallo, self.work, name, cases)
        try:
            outcomes = self.run_natively(project) if self.is_native else self.run_in_plugin(name, project)
        except BuildFailed as error:
            outcomes = [Outcome(case, error.failure) for case in cases]
        self.versions.update({case.label: project.versions(case) for case in cases})

        failures = {outcome.failure for outcome in outcomes}
        if len(cases) > 1 and len(failures) == 1 and (shared := failures.pop()) and project.language != "rust":
            print(f"{name} failed as a whole, and is split:\n{shared.error}", file=sys.stderr)
            first, second = split(cases, shared.error)
            return self.run(f"{name}_a", first) + self.run(f"{name}_b", second)
        report(name, outcomes, time.monotonic() - started)
        return outcomes

    def run_natively(self, project: Project) -> list[Outcome]:
        project.prepare()
        drivers = [(replace(case, fails=None), project.native_command(case)) for case in project.cases]
        return [native.run(case, driver, project.folder, self.servers) for case, driver in drivers if driver]

    def run_in_plugin(self, name: str, project: Project) -> list[Outcome]:
        plugin = self.work / "plugins" / f"{name}.wasm"
        stamp, fingerprint = plugin.with_suffix(".stamp"), self.fingerprint(project.cases)
        if not stamp.exists() or stamp.read_text() != fingerprint:
            plugin.parent.mkdir(parents=True, exist_ok=True)
            stamp.unlink(missing_ok=True)
            project.prepare()
            project.build(plugin)
            stamp.write_text(fingerprint)
        return node.run(self.thallo, plugin, project.cases, self.work / "nodes" / name, self.servers)

    def fingerprint(self, cases: list[Case]) -> str:
        """Changes with the binary, which holds the SDKs, and with the plugin's sources."""
        sources = [case.path for case in cases]
        if cases[0].language == "rust":
            sources = [FOLDER / "rust/Cargo.toml", *sorted(FOLDER.glob("rust/src/**/*.rs"))]
        binary = self.thallo.stat()
        parts = [binary.st_size, binary.st_mtime_ns, *((path.name, path.read_bytes()) for path in sources)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def split(cases: list[Case], error: str) -> tuple[list[Case], list[Case]]:
    """The cases whose file or package the error names, and the rest. If that does not divide them, two halves."""
    named = [case for case in cases if f"cases/{case.path.name}" in error]
    named = named or [case for case in cases if f'"{case.name}/' in error or f"node_modules/{case.name}/" in error]
    first = named if 0 < len(named) < len(cases) else cases[: len(cases) // 2]
    return first, [case for case in cases if case not in first]


def report(name: str, outcomes: list[Outcome], seconds: float) -> None:
    passed = sum(outcome.failure is None for outcome in outcomes)
    lines = [f"{name}: {passed} of {len(outcomes)} ran, in {seconds:.0f} s"]
    for outcome in outcomes:
        if outcome.failure and not outcome.is_expected:
            error = outcome.failure.error.replace("\n", "\n      ")
            lines.append(f"  {outcome.case.label}: {outcome.failure.stage.value}:\n      {error}")
        elif not outcome.is_expected:
            lines.append(f"  {outcome.case.label} runs now, so remove its `fails` line")
        elif not outcome.kept_instance:
            lines.append(f"  {outcome.case.label} ran, but the node did not keep its instance")
    print("\n".join(lines), file=sys.stderr, flush=True)
