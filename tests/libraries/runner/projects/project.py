"""What the projects of all languages have in common."""

import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ..cases import ROOT, Case
from ..outcome import Failure, Stage


class BuildFailed(Exception):
    def __init__(self, stage: Stage, error: str) -> None:
        super().__init__(error)
        self.failure = Failure(stage, error)


def run_tool(stage: Stage, command: Sequence[str | Path], folder: Path) -> None:
    ran = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        raise BuildFailed(stage, (ran.stderr or ran.stdout).strip())


class Project(ABC):
    """A plugin's project that holds some cases. It is kept between runs, with its installed packages."""

    language: str
    # A command of scripts/guest-toolchain.sh, if the build needs a Rust that can compile to WebAssembly.
    toolchain = "true"

    def __init__(self, thallo: Path, work: Path, name: str, cases: list[Case]) -> None:
        self.thallo = thallo
        self.folder = work / "projects" / name
        self.cases = cases

    @abstractmethod
    def prepare(self) -> None:
        """Writes the project's files, and installs the cases' packages."""

    def native_command(self, case: Case) -> list[str | Path] | None:
        """A driver that runs the case without Thallo, if the language has one."""
        return None

    def versions(self, case: Case) -> dict[str, str]:
        return case.pins

    def build(self, plugin: Path) -> None:
        with tempfile.TemporaryDirectory() as output:
            script = f'source scripts/guest-toolchain.sh && {self.toolchain} && cd "$1" && exec "${{@:2}}"'
            build = ["plugin", "build", "--plugins", output]
            run_tool(Stage.BUILD, ["bash", "-c", script, "bash", self.folder, self.thallo, *build], ROOT)
            shutil.move(next(Path(output).glob("*.wasm")), plugin)

    def copy_template(self) -> None:
        """Brings the files that `thallo plugin new` writes up to date, and keeps all others."""
        with tempfile.TemporaryDirectory() as parent:
            command = ["plugin", "new", self.folder.name, "--lang", self.language]
            run_tool(Stage.INSTALL, [self.thallo, *command], Path(parent))
            shutil.copytree(Path(parent, self.folder.name), self.folder, dirs_exist_ok=True)

    def copy_cases(self) -> Path:
        folder = self.folder / "cases"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for case in self.cases:
            shutil.copy(case.path, folder)
        return folder
