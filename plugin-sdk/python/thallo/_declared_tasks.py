"""Finds a project's tasks without running it, for top-level code that can run only in a node."""

import ast
from collections.abc import Iterator
from pathlib import Path

from ._project import FOLDER

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def declared_tasks() -> dict[str, bool]:
    """Gives each task of plugin.py and of the project's modules that it imports, and whether it takes batches."""
    tasks: dict[str, bool] = {}
    files = [Path(FOLDER, "plugin.py")]
    for file in files:
        tree = ast.parse(file.read_bytes(), str(file))
        nodes = list(_top_level_nodes(tree))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        decorators = {
            spelling: name for name in ("task", "batch") for it in imports for spelling in _spellings(name, it)
        }
        for function in (node for node in nodes if isinstance(node, _FUNCTIONS)):
            for spelling in decorators.keys() & map(ast.unparse, function.decorator_list):
                tasks[function.name] = decorators[spelling] == "batch"
        for node in imports:
            files.extend(found for found in _imported_files(node, file) if found not in files)
    return tasks


def _top_level_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_FUNCTIONS, ast.expr)):
        for child in ast.iter_child_nodes(node):
            yield from _top_level_nodes(child)


def _spellings(name: str, node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    """What a module can write for `thallo.NAME` after this import."""
    for alias in node.names:
        if isinstance(node, ast.Import) and alias.name == "thallo":
            yield f"{alias.asname or alias.name}.{name}"
        elif isinstance(node, ast.ImportFrom) and node.module == "thallo" and alias.name in (name, "*"):
            yield alias.asname or name


def _imported_files(node: ast.Import | ast.ImportFrom, within: Path) -> Iterator[Path]:
    level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
    for alias in node.names:
        path = within.parents[level - 1] if level else Path(FOLDER)
        for part in filter(None, f"{module}.{alias.name}".split(".")):
            path /= part
            yield from (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
