"""What goes into a handler and what comes out, in a plugin and in an application alike."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from . import _models
from ._errors import Fatal, Invalid, Retry, Snooze, TooLarge
from ._host import to_bytes

T = TypeVar("T")


class Signature:
    """Whether a handler takes a payload, and as what."""

    def __init__(self, handler: Callable[..., object]) -> None:
        parameters = _models.parameters(handler)
        if len(parameters) not in (1, 2):
            raise TypeError(f"the task {handler.__name__} must take (ctx) or (ctx, payload)")
        self._handler = handler
        self._takes_payload = len(parameters) == 2
        self._is_raw = parameters[-1].annotation in (bytes, "bytes")

    def arguments(self, payload: bytes) -> list[Any]:
        """What the handler takes after `ctx`. A payload that does not decode raises `Fatal`."""
        if not self._takes_payload:
            return []
        return [payload if self._is_raw else or_fatal(self._decoder, payload, "the payload")]

    @cached_property
    def _decoder(self) -> _models.Decoder:
        # Not before the first job, since a model may be defined below its handler.
        annotation = _models.last_annotation(self._handler, {}) if _models.may_exist() else None
        return _models.payload_decoder(annotation)


def encode_result(result: object) -> bytes:
    """A result that does not encode raises `Fatal`."""
    return or_fatal(to_bytes, result, "the result")


def deciding_error(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise. This finds the first error in it that says what becomes of the job."""
    while isinstance(error, BaseExceptionGroup):
        deciding = error.subgroup((Snooze, Fatal, Invalid, TooLarge, Retry))
        if deciding is None:
            break
        error = deciding.exceptions[0]
    return error


def or_fatal(convert: Callable[[Any, str], T], value: object, what: str) -> T:
    """A node knows these errors by their first words, so they get no class name and no traceback."""
    try:
        return convert(value, what)
    except Invalid as error:
        raise Fatal(str(error)) from None
