"""Finds the tasks of plugin.py, and of the project's modules that it imports."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .source import Definition, Function, Module, Source, statements

_DECORATED = re.compile(r"^@(?:thallo\.)?(?:task|batch)\b.*\n(?:[@#].*\n)*(?:async +)?def +(\w+)", re.MULTILINE)
_DECORATORS = {"thallo.task", "thallo.batch"}
_IMPORTED = re.compile(r"^(?:from +([\w.]+) +import|import) +\(?\s*([\w., ]*)", re.MULTILINE)


@dataclass(frozen=True)
class Handler:
    name: str
    module: Module
    # None if the module could not be parsed.
    function: Function | None
    takes_batches: bool = False


def find_tasks(source: Source) -> list[Handler]:
    """By name. A name that is declared twice, as in the branches of an `if`, has no certain types."""
    handlers: dict[str, Handler] = {}
    for module in plugin_modules(source):
        for handler in _handlers(source, module):
            is_new = handlers.setdefault(handler.name, handler) == handler
            handlers[handler.name] = handler if is_new else Handler(handler.name, module, None)
    return [handlers[name] for name in sorted(handlers)]


def plugin_modules(source: Source) -> list[Module]:
    """plugin.py, and the project's modules that its top-level imports lead to."""
    modules = list(filter(None, [source.module("plugin")]))
    for module in modules:
        for dotted in _imports(module):
            parts = dotted.split(".")
            for end in range(len(parts)):
                if (imported := source.module(".".join(parts[: end + 1]))) and imported not in modules:
                    modules.append(imported)
    return modules


def _handlers(source: Source, module: Module) -> Iterator[Handler]:
    if module.tree is None:
        yield from (Handler(name, module, None) for name in _DECORATED.findall(module.text))
        return
    for statement, does_run in statements(module.tree):
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() if does_run:
                if decorators := _DECORATORS.intersection(
                    source.meaning(module, it) for it in statement.decorator_list
                ):
                    yield Handler(statement.name, module, statement, "thallo.batch" in decorators)
            case (
                ast.Expr(value=ast.Call(func=called, args=[argument]))
                | ast.Assign(value=ast.Call(func=called, args=[argument]))
            ) if does_run:
                if (decorator := source.meaning(module, called)) in _DECORATORS:
                    own = module.functions.get(argument.id) if isinstance(argument, ast.Name) else None
                    found = own or source.meaning(module, argument)
                    if isinstance(found, Definition) and isinstance(found.node, Function):
                        yield Handler(found.name, found.module, found.node, decorator == "thallo.batch")


def _imports(module: Module) -> list[str]:
    if module.tree is not None:
        return module.imports
    found = [
        (origin, name.split()[0])
        for origin, names in _IMPORTED.findall(module.text)
        for name in names.split(",")
        if name.strip()
    ]
    return [f"{origin}.{name}" if origin else name for origin, name in found if not origin.startswith(".")]
