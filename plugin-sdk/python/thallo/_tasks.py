"""From a task's name and bytes to a handler, and back."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Concatenate, TypeVar

from . import _models
from ._context import Context
from ._errors import Fatal, Invalid
from ._host import from_json, to_bytes

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[Concatenate[Context, ...], object])

TASKS: dict[str, Callable[[bytes], bytes]] = {}


def task(handler: Handler) -> Handler:
    """Makes `handler(ctx)` or `handler(ctx, payload)` a task, under its own name. It may be `async`.

    The payload is JSON unless its parameter is annotated `bytes`. So is the result, unless it is `bytes`.
    A payload that is annotated with a pydantic model is validated, and comes as that model.
    """
    name = handler.__name__
    parameters = _models.parameters(handler)
    if name in TASKS:
        raise TypeError(f"two tasks are named {name}")
    if len(parameters) not in (1, 2):
        raise TypeError(f"the task {name} must take (ctx) or (ctx, payload)")
    if inspect.iscoroutinefunction(inspect.unwrap(handler)):
        # What the build imports is in every instance from its start.
        import_module("._event_loop", __package__)
    is_raw = parameters[-1].annotation in (bytes, "bytes")

    @cache
    def decoder() -> _models.Decoder:
        # Not before the first job, since a model may be defined below its handler.
        return _models.decoder(handler, from_json)

    def serve(payload: bytes) -> bytes:
        arguments = [payload if is_raw else _or_fatal(decoder(), payload, "the payload") for _ in parameters[1:]]
        result = handler(Context(), *arguments)
        if inspect.iscoroutine(result):
            from ._event_loop import run

            result = run(result)
        return _or_fatal(to_bytes, result, "the result")

    TASKS[name] = serve
    return handler


def _or_fatal(convert: Callable[[Any, str], T], value: object, what: str) -> T:
    """A node knows these errors by their first words, so they get no class name and no traceback."""
    try:
        return convert(value, what)
    except Invalid as error:
        raise Fatal(str(error)) from None
