"""Finds a project's tasks without running it, for top-level code that can run only in a node."""

import ast
from collections.abc import Iterator
from pathlib import Path

from ._project import FOLDER

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def declared_tasks() -> list[str]:
    """Reads the names of the tasks from the source of plugin.py, and of the project's modules that it imports."""
    names: list[str] = []
    files = [Path(FOLDER, "plugin.py")]
    for file in files:
        tree = ast.parse(file.read_bytes(), str(file))
        nodes = list(_top_level_nodes(tree))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        decorators = {spelling for node in imports for spelling in _spellings_of_task(node)}
        for node in nodes:
            if isinstance(node, _FUNCTIONS) and decorators.intersection(map(ast.unparse, node.decorator_list)):
                names.append(node.name)
        for node in imports:
            files.extend(found for found in _imported_files(node, file) if found not in files)
    return names


def _top_level_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_FUNCTIONS, ast.expr)):
        for child in ast.iter_child_nodes(node):
            yield from _top_level_nodes(child)


def _spellings_of_task(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    for alias in node.names:
        if isinstance(node, ast.Import) and alias.name == "thallo":
            yield f"{alias.asname or alias.name}.task"
        elif isinstance(node, ast.ImportFrom) and node.module == "thallo" and alias.name in ("task", "*"):
            yield alias.asname or "task"


def _imported_files(node: ast.Import | ast.ImportFrom, within: Path) -> Iterator[Path]:
    level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
    for alias in node.names:
        path = within.parents[level - 1] if level else Path(FOLDER)
        for part in filter(None, f"{module}.{alias.name}".split(".")):
            path /= part
            yield from (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
