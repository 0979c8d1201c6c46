"""Tells whether an edit to a module could have changed what its import left in memory."""

import ast
import warnings
from collections.abc import Collection, Iterator

from thallo_loader import late_imports

Function = ast.FunctionDef | ast.AsyncFunctionDef


def is_same(old: bytes, new: bytes, ran: Collection[tuple[str, int]]) -> bool:
    """True if only the bodies of functions that did not run differ. `ran` has the name and first line of the others."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Some mistakes, such as `await` outside an async function, get past the parser.
            compile(new, "", "exec", dont_inherit=True)
            trees = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError, RecursionError):
        # It may only be too new for this Python. The guest's will decide.
        return False
    for before, after in zip(list(_functions(trees[0])), list(_functions(trees[1])), strict=False):
        first_line = min(node.lineno for node in [before, *before.decorator_list])
        if (before.name, first_line) not in ran:
            _reduce(before)
            _reduce(after)
    return ast.dump(trees[0]) == ast.dump(trees[1])


def _functions(node: ast.AST) -> Iterator[Function]:
    """Those that are not within another function, or within the scope of a type parameter."""
    for child in ast.iter_child_nodes(node):
        if not getattr(child, "type_params", None):
            yield from [child] if isinstance(child, Function) else _functions(child)


def _reduce(function: Function) -> None:
    """Replaces the body with all that can be known of it from outside, and the imports that the build has checked."""
    nodes = list(ast.walk(function))
    facts = [
        ast.get_docstring(function, clean=False),
        any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(function)),
        any(isinstance(node, ast.Name) and node.id in ("super", "__class__") for node in nodes),
        [(ast.dump(statement), is_optional) for statement, _, is_optional in late_imports.find(function)],
    ]
    function.body = [ast.Expr(ast.Constant(repr(facts)))]


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Function | ast.Lambda):
            yield from _own_nodes(child)
