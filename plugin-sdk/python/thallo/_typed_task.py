"""A task's name, with the types of its payload and its result. Handlers and clients share this."""

from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

Payload_contra = TypeVar("Payload_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)
P = TypeVar("P")
R = TypeVar("R")


class Task(Generic[Payload_contra, Result_co]):
    """`Task[Payload, Result]("plugin.task")`. `thallo plugin build` writes one for each task of a Python plugin.

    A result arrives as plain JSON. For any other type, `decode` makes it from the result's bytes: for example
    `decode=bytes`, or `decode=Receipt.model_validate_json`.
    """

    def __init__(self, name: str, *, decode: Callable[[bytes], Result_co] | None = None) -> None:
        self.name = name
        self.decode = decode

    def __repr__(self) -> str:
        return f"Task({self.name!r})"


class _Deferred(Generic[Result_co]):
    """No value has this type. See `PayloadOf`."""


# For callers this is just `P`. mypy checks an argument whose type mentions a callable after the other arguments. So it
# takes `P` from the task first, and can then check a dictionary that is written in the call against a TypedDict.
PayloadOf: TypeAlias = P | _Deferred[Callable[[], P]]
