"""Finds the types of one job in a batch handler's annotations, which describe all of its jobs."""

import ast
import builtins
from collections.abc import Iterator
from functools import reduce

from .classes import arguments, unquoted
from .source import Definition, Module, Source

_SEQUENCES = {"builtins.list", "typing.List"} | {
    f"{module}.{name}" for module in ("typing", "collections.abc") for name in ("Sequence", "Iterable", "Iterator")
}
_ERRORS = {f"thallo.{name}" for name in ("Fatal", "Retry", "Snooze", "Throttle")}
_ERRORS |= {f"thallo.{name}" for name in ("HostError", "Denied", "Failed", "Invalid", "TooLarge")}
_ERRORS |= {
    f"builtins.{name}" for name, it in vars(builtins).items() if isinstance(it, type) and issubclass(it, BaseException)
}


class BatchItems:
    """Reads the annotations of one module. Each method gives `None` for a type that is not certain."""

    def __init__(self, source: Source, module: Module) -> None:
        self._source, self._module = source, module

    def payload(self, items: ast.AST | None) -> ast.expr | None:
        """The `P` of `list[Item[P]]`."""
        return self._argument(self._argument(items, _SEQUENCES), {"thallo.Item"})

    def result(self, outcomes: ast.AST | None) -> ast.expr | None:
        """The `R` of `list[R | Exception]`. A handler that returns `None` gives each job that result."""
        results: list[ast.expr] = []
        for member in self._members(outcomes):
            is_none = isinstance(member, ast.Constant) and member.value is None
            for outcome in self._members(member if is_none else self._argument(member, _SEQUENCES)):
                if not isinstance(outcome, ast.expr):
                    return None
                if self._source.meaning(self._module, outcome) not in _ERRORS:
                    results.append(outcome)
        return reduce(lambda left, right: ast.BinOp(left, ast.BitOr(), right), results) if results else None

    def _argument(self, annotation: ast.AST | None, generics: set[str]) -> ast.expr | None:
        match list(self._members(annotation)):
            case [ast.Subscript() as node] if self._source.meaning(self._module, node.value) in generics:
                return arguments(node)[0]
        return None

    def _members(self, annotation: ast.AST | None, aliases: tuple[Definition, ...] = ()) -> Iterator[ast.AST | None]:
        """Takes a union apart, and spells out this module's aliases. Any other type is its own only member."""
        node = unquoted(annotation)
        meaning = node and self._source.meaning(self._module, node.value if isinstance(node, ast.Subscript) else node)
        match node, meaning:
            case ast.BinOp(op=ast.BitOr(), left=left, right=right), _:
                parts = [left, right]
            case ast.Subscript() as union, "typing.Union":
                parts = arguments(union)
            case ast.Subscript() as optional, "typing.Optional":
                parts = [*arguments(optional), ast.Constant(None)]
            case ast.Name(), Definition(node=ast.BinOp() | ast.Subscript() as value) as alias if (
                alias.module is self._module and alias not in aliases
            ):
                parts, aliases = [value], (*aliases, alias)
            case _:
                yield node
                return
        for part in parts:
            yield from self._members(part, aliases)
