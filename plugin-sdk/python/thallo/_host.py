"""The way to the node. Its bindings trap on a value of the wrong type, so values are checked here first."""

import json
import sys
from collections.abc import Callable
from datetime import timedelta
from importlib import import_module
from typing import Any

from . import _json
from ._errors import Denied, Duration, Failed, Invalid, TooLarge, to_timedelta

_ERRORS = {"Error_Denied": Denied, "Error_Invalid": Invalid, "Error_TooLarge": TooLarge, "Error_Failed": Failed}
_U64_MAX = 2**64 - 1

IS_IN_PLUGIN = sys.platform == "wasi"

fake_modules: dict[str, Any] = {}
"""Outside a plugin, what stands for each generated module. `thallo.testing` fills it while it runs a job."""


class _FakeModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if self._name not in fake_modules:
            raise RuntimeError("a Context works only while its job runs, on a node or under `thallo.testing`")
        return getattr(fake_modules[self._name], attribute)


def generated(module: str) -> Any:
    """A module that componentize-py makes. Outside a plugin, the fake host of `thallo.testing` answers for it."""
    return import_module(module) if IS_IN_PLUGIN else _FakeModule(module)


def interface(name: str) -> Any:
    return generated(f"wit_world.imports.{name}")


_types = generated("componentize_py_types")


def call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except _types.Err as error:
        raise _ERRORS[type(error.value).__name__](error.value.value) from None


async def call_async(function: str, *arguments: object) -> Any:
    """The same for `start-FUNCTION` of the interface `calls`, while other tasks go on."""
    if not IS_IN_PLUGIN:
        return await interface("calls").start_and_finish(function, *arguments)
    # Only a plugin that awaits something loads asyncio.
    from ._calls import start_and_finish

    return await start_and_finish(function, *arguments)


def text(value: object, what: str) -> str:
    return _json.check_text(value, what, Invalid)


def printable(message: str) -> str:
    """`message` with its lone surrogates spelled out."""
    return message.encode(errors="backslashreplace").decode()


def unsigned(number: float) -> int:
    return int(min(max(number, 0), _U64_MAX))


def millis(duration: Duration) -> int:
    """Whole milliseconds, rounded up so that nothing happens early."""
    whole, rest = divmod(to_timedelta(duration), timedelta(milliseconds=1))
    return unsigned(whole + bool(rest))


def to_json(value: object, what: str) -> bytes:
    try:
        return _json.encode(value)
    except ValueError as error:
        raise Invalid(f"{what} does not encode: {error}") from None


def from_json(data: bytes, what: str) -> Any:
    try:
        return json.loads(data or b"null")
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{what} does not decode: {error}") from None


def to_bytes(value: object, what: str) -> bytes:
    """Bytes as they are, and anything else as JSON."""
    return bytes(value) if isinstance(value, bytes | bytearray) else to_json(value, what)
