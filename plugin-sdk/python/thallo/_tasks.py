"""From a task's name and bytes to a handler, and back."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, TypeVar

from ._context import Context
from ._errors import Fatal, Invalid
from ._host import from_json, to_bytes

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[Concatenate[Context, ...], object])

TASKS: dict[str, Callable[[bytes], bytes]] = {}


def task(handler: Handler) -> Handler:
    """Makes `handler(ctx)` or `handler(ctx, payload)` a task, under its own name.

    The payload is JSON unless its parameter is annotated `bytes`. So is the result, unless it is `bytes`.
    """
    name = handler.__name__
    parameters = list(inspect.signature(handler).parameters.values())
    if name in TASKS:
        raise TypeError(f"two tasks are named {name}")
    if inspect.iscoroutinefunction(handler):
        raise TypeError(f"the task {name} is async, but a plugin has no event loop: make it a plain `def`")
    if len(parameters) not in (1, 2):
        raise TypeError(f"the task {name} must take (ctx) or (ctx, payload)")
    is_raw = parameters[-1].annotation in (bytes, "bytes")

    def serve(payload: bytes) -> bytes:
        arguments = [payload if is_raw else _or_fatal(from_json, payload, "the payload") for _ in parameters[1:]]
        return _or_fatal(to_bytes, handler(Context(), *arguments), "the result")

    TASKS[name] = serve
    return handler


def _or_fatal(convert: Callable[[Any, str], T], value: object, what: str) -> T:
    """A node knows these errors by their first words, so they get no class name and no traceback."""
    try:
        return convert(value, what)
    except Invalid as error:
        raise Fatal(str(error)) from None
