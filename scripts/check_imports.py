"""Checks that Rust imports go one way.

No file may depend on itself by way of others, and a module may use only those that docs/architecture.md lists above it.
A name counts as coming from the file that defines it, whichever module re-exports it. Tests are left out.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Each folder of sources, and whether the architecture lists its modules.
CRATES = {"queue/src": False, "queue/core/src": True, "host/src": True}

NOT_CODE = re.compile(r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL)
USE = re.compile(r"^ *(pub(?:\([\w :]+\))? )?use ([^;]+);", re.MULTILINE)
PATH = re.compile(r"(?<![\w:.$])\w+(?:::\w+)+")

Names = tuple[str, ...]


@dataclass
class Module:
    file: Path
    code: str
    # What each name that it imports or re-exports stands for.
    imports: dict[str, Names] = field(default_factory=dict)
    globs: list[Names] = field(default_factory=list)
    # The paths that it uses, not counting those that it only re-exports.
    uses: set[Names] = field(default_factory=set)

    def defines(self, name: str) -> bool:
        return re.search(rf"\b(struct|enum|trait|type|const|static|fn|macro_rules!) {name}\b", self.code) is not None


def expand(tree: str) -> Iterator[tuple[str, Names]]:
    """Gives each name that a `use` brings in, with its path."""
    group = re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree)
    if group:
        items = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
        yield from expand(tree[: group.start()] + items + tree[group.end() :])
        return
    for item in tree.split(","):
        path, _, alias = item.strip().removesuffix("::self").partition(" as ")
        yield alias or path.rpartition("::")[2], tuple(path.split("::"))


def read_module(file: Path) -> Module:
    code = NOT_CODE.sub("", INLINE_TESTS.sub("", file.read_text()))
    module = Module(file, USE.sub("", code))
    for is_public, tree in USE.findall(code):
        for name, path in expand(tree):
            if name == "*":
                module.globs.append(path[:-1])
            else:
                module.imports[name] = path
                if not is_public or re.search(rf"\b{name}\b", module.code):
                    module.uses.add(path)
    module.uses.update(tuple(path.split("::")) for path in PATH.findall(module.code))
    return module


class Crate:
    def __init__(self, folder: Path) -> None:
        self.modules: dict[Names, Module] = {}
        for file in sorted(folder.rglob("*.rs")):
            names = file.relative_to(folder).with_suffix("").parts
            if "tests" not in names:
                self.modules[names[:-1] if names[-1] in ("mod", "lib", "main") else names] = read_module(file)

    def owner(self, start: Names, path: Names, depth: int = 0) -> Names | None:
        """The module that defines what `path` names within `start`. None for a module, or a name of another crate."""
        if not path or depth > len(self.modules):
            return None
        first, rest, module = path[0], path[1:], self.modules[start]
        step = {"crate": (), "self": start, "super": start[:-1]}.get(first, (*start, first))
        if step in self.modules:
            return self.owner(step, rest, depth + 1) if rest else None
        if first in module.imports and module.imports[first] != (first,):
            return self.owner(start, module.imports[first] + rest, depth + 1)
        if module.defines(first) or (depth > 0 and not module.globs and re.search(rf"\b{first}\b", module.code)):
            return start
        globs = [glob for glob in module.globs if depth > 0 and glob[0] in self.local_names(start)]
        owners = (self.owner(start, glob + path, depth + 1) for glob in globs)
        return next((owner for owner in owners if owner is not None), None)

    def dependencies(self) -> dict[Names, set[Names]]:
        graph = {}
        for names, module in self.modules.items():
            owners = {self.owner(names, path) for path in module.uses if path[0] in self.local_names(names)}
            graph[names] = {owner for owner in owners if owner is not None and owner != names}
        return graph

    def local_names(self, names: Names) -> set[str]:
        """The names with which a path that stays within the crate can start."""
        children = {other[-1] for other in self.modules if other and other[:-1] == names}
        imports = self.modules[names].imports.items()
        starts = {"crate", "self", "super", *children}
        return starts | {name for name, path in imports if path[0] in starts}


def cycles(graph: dict[Names, set[Names]]) -> Iterator[list[Names]]:
    """Gives cycles until removing one edge of each leaves none."""
    remaining = {names: set(used) for names, used in graph.items()}
    while True:
        try:
            TopologicalSorter(remaining).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            remaining[cycle[0]].discard(cycle[1])
            yield cycle
        else:
            return


def documented_order(folder: str) -> dict[str, int]:
    """The row of each module in the architecture's table for `folder`."""
    table = (ROOT / "docs/architecture.md").read_text().partition(f"| `{folder}/` | holds |\n")[2].partition("\n\n")[0]
    rows = enumerate(line.split("|")[1] for line in table.splitlines())
    return {name: row for row, cell in rows for name in re.findall(r"`(\w+)`", cell)}


def problems(folder: str, is_documented: bool) -> Iterator[str]:
    crate = Crate(ROOT / folder)
    graph = crate.dependencies()
    files = {names: str(module.file.relative_to(ROOT)) for names, module in crate.modules.items()}
    for cycle in cycles(graph):
        yield "a cycle of imports: " + " -> ".join(files[names] for names in cycle)
    if is_documented:
        order = documented_order(folder)
        for name in sorted({names[0] for names in graph if names} - order.keys()):
            yield f"docs/architecture.md does not list `{name}` of {folder}"
        imports = [(user, used) for user in graph for used in sorted(graph[user]) if user and used]
        for user, used in imports:
            if user[0] != used[0] and order.get(used[0], -1) >= order.get(user[0], len(order)):
                yield f"{files[user]} imports {files[used]}, which docs/architecture.md does not list above it"


def main() -> None:
    found = [problem for folder, is_documented in CRATES.items() for problem in problems(folder, is_documented)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
