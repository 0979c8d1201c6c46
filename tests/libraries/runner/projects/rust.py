"""A copy of the project in rust/, which holds all of Rust's cases."""

import shutil
import tomllib

from ..cases import FOLDER, Case
from .project import Project


class RustProject(Project):
    language = "rust"
    toolchain = "use_wasi_for_projects"

    def prepare(self) -> None:
        self.copy_template()
        shutil.rmtree(self.folder / "src")
        leftovers = shutil.ignore_patterns("target", ".thallo", "Cargo.lock", "*.wasm")
        shutil.copytree(FOLDER / "rust", self.folder, ignore=leftovers, dirs_exist_ok=True)

    def versions(self, case: Case) -> dict[str, str]:
        """As cargo chose them in the build."""
        lock = self.folder / "Cargo.lock"
        crates = tomllib.loads(lock.read_text())["package"] if lock.exists() else []
        found = {crate["name"]: crate["version"] for crate in crates}
        return {name: found[name] for name in case.packages if name in found}
