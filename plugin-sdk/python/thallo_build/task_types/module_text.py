"""The text of NAME_tasks.py."""

import ast

from .batch_items import BatchItems
from .classes import unquoted
from .namespace import Namespace, quoted
from .source import Module, Source
from .tasks import Handler
from .wire_types import Place, WireTypes

# A file that starts otherwise is the user's own, and is never replaced.
FIRST_WORDS = "# `thallo plugin build` writes this file"


def module_text(plugin: str, handlers: list[Handler], source: Source) -> str:
    # A first pass finds the names that the classes' bodies define, which the second keeps clear of.
    task_names, trial = {handler.name for handler in handlers}, Namespace()
    _constants(plugin, handlers, source, trial)
    names = Namespace(task_names | trial.members)
    constants = "\n".join(_constants(plugin, handlers, source, names))
    imports = sorted(names.imports(), key=lambda line: line.startswith("from thallo"))
    # This import binds a name too, which a task may have.
    renamed = f" as {names.new_name('annotations')}" if "annotations" in task_names else ""
    head = [
        f"{FIRST_WORDS}, and replaces any change to it.\n# ruff: noqa\n# fmt: off",
        f'"""The tasks of the plugin {plugin}, for `thallo.client` and `ctx.call`."""\n',
        f"from __future__ import annotations{renamed}\n",
        *imports,
    ]
    return "\n\n\n".join(filter(None, ["\n".join(head), *names.classes, constants])) + "\n"


def _constants(plugin: str, handlers: list[Handler], source: Source, names: Namespace) -> list[str]:
    types, lines = WireTypes(source, names), []
    for handler in handlers:
        payload = result = names.use("typing.Any")
        decode = ""
        if (function := handler.function) is not None:
            parameters = [*function.args.posonlyargs, *function.args.args]
            takes, gives = parameters[1].annotation if len(parameters) == 2 else None, function.returns
            if handler.takes_batches:
                items = BatchItems(source, handler.module)
                takes, gives = items.payload(takes), items.result(gives)
            if len(parameters) == 1 and function.args.vararg is None:
                payload = "None"
            elif _is_bytes(source, handler.module, takes):
                payload = names.use("builtins.bytes")
            else:
                payload = types.of(takes, Place(handler.module, is_payload=True))
            if _is_bytes(source, handler.module, gives):
                result = names.use("builtins.bytes")
                decode = f", decode={result}"
            else:
                result = types.of(gives, Place(handler.module, is_payload=False))
        task, final = names.use("thallo.Task"), names.use("typing.Final")
        name = quoted(f"{plugin}.{handler.name}")
        lines.append(f"{handler.name}: {final}[{task}[{payload}, {result}]] = {task}({name}{decode})")
    return lines


def _is_bytes(source: Source, module: Module, annotation: ast.AST | None) -> bool:
    node = unquoted(annotation)
    return node is not None and source.meaning(module, node) == "builtins.bytes"
