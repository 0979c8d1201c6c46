"""From a task's name and bytes to a handler, and back."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Concatenate, TypeVar

from ._batch import BatchServer
from ._context import Context
from ._handler import Signature, encode_result
from ._host import IS_IN_PLUGIN

Handler = TypeVar("Handler", bound=Callable[Concatenate[Context, ...], object])
BatchHandler = TypeVar("BatchHandler", bound=Callable[[Context, Any], object])


@dataclass(frozen=True)
class Export:
    """A task, as the export `run` calls it."""

    serve: Callable[[bytes], bytes]
    takes_batches: bool


TASKS: dict[str, Export] = {}
"""The plugin's tasks. It stays empty outside a plugin, where one process may import several plugins."""

MODULE_TASKS = "__thallo_tasks__"
"""Outside a plugin, each module lists its handlers by name in this variable, for `thallo.testing` to find."""

_BATCH_MARK = "__thallo_batch__"


def task(handler: Handler) -> Handler:
    """Makes `handler(ctx)` or `handler(ctx, payload)` a task, under its own name. It may be `async`.

    The payload is JSON unless its parameter is annotated `bytes`. So is the result, unless it is `bytes`.
    A payload that is annotated with a pydantic model is validated, and comes as that model.
    """
    _register(handler, Export(server(handler, _run_async), takes_batches=False), sys._getframe(1).f_globals)
    return handler


def batch(handler: BatchHandler) -> BatchHandler:
    """Makes `handler(ctx, items: list[Item[Payload]])` a task that takes many jobs in one call. It may be `async`.

    It returns one outcome for each item, in their order: a result, or an exception, which counts as if that job had
    raised it. Returning `None` makes them all succeed. If it raises, the node splits the batch and runs each half
    again, until the job at fault runs alone. Payloads and results are as for `task`.
    """
    _register(handler, Export(BatchServer(handler, _run_async).serve, takes_batches=True), sys._getframe(1).f_globals)
    # A bound method takes no attributes, but shows those of its function.
    setattr(getattr(handler, "__func__", handler), _BATCH_MARK, True)
    return handler


def is_batch_handler(handler: Callable[..., object]) -> bool:
    """Whether it has `@batch`."""
    return hasattr(handler, _BATCH_MARK)


def server(
    handler: Callable[..., object], run_async: Callable[[Awaitable[object]], object]
) -> Callable[[bytes], bytes]:
    """Gives the function from a job's payload to its result."""
    signature = Signature(handler)

    def serve(payload: bytes) -> bytes:
        result = handler(Context(), *signature.arguments(payload))
        return encode_result(run_async(result) if inspect.iscoroutine(result) else result)

    return serve


def _register(handler: Callable[..., object], export: Export, module_globals: dict[str, Any]) -> None:
    name = handler.__name__
    if not IS_IN_PLUGIN:
        module_globals.setdefault(MODULE_TASKS, {})[name] = handler
        return
    if name in TASKS:
        raise TypeError(f"two tasks are named {name}")
    if inspect.iscoroutinefunction(inspect.unwrap(handler)):
        # What the build imports is in every instance from its start.
        import_module("._event_loop", __package__)
    TASKS[name] = export


def _run_async(work: Awaitable[object]) -> object:
    from ._event_loop import run

    return run(work)
