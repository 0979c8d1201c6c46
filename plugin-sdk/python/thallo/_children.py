"""Jobs whose results another job reads: the children of a call, and the follow-ups before a `then` job."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Unpack, overload

from . import _models
from ._errors import ChildError, Invalid, Waiting
from ._follow_ups import ChildOptions, follow_up
from ._host import call, interface, text
from ._job import Job
from ._steps import call_effect
from ._typed_task import P, PayloadOf, Result_co, Task

EndState = Literal["succeeded", "dead", "cancelled", "duplicate"]

_children = interface("children")


class Child(Generic[Result_co]):
    """A job for `ctx.call_all`. It takes what `ctx.call` takes after the name."""

    @overload
    def __init__(self, task: Task[None, Result_co], **options: Unpack[ChildOptions]) -> None: ...
    @overload
    def __init__(self, task: Task[P, Result_co], payload: PayloadOf[P], **options: Unpack[ChildOptions]) -> None: ...
    @overload
    def __init__(
        self, task: str, payload: object = ..., *, model: type[Result_co], **options: Unpack[ChildOptions]
    ) -> None: ...
    @overload
    def __init__(self: "Child[Any]", task: str, payload: object = ..., **options: Unpack[ChildOptions]) -> None: ...
    def __init__(
        self, task: Task[Any, Any] | str, payload: object = b"", *, model: object = None, **options: Any
    ) -> None:
        self._task, self._decode = (task.name, task.decode) if isinstance(task, Task) else (task, None)
        self._payload, self._model, self._options = payload, model, options

    def __repr__(self) -> str:
        return f"Child({self._task!r})"


@dataclass(frozen=True)
class Ended(Generic[Result_co]):
    """How a child or a follow-up has ended."""

    id: str
    state: EndState
    """`cancelled` is also for one that was deleted, and `duplicate` for a follow-up that was never stored."""
    error: ChildError | None
    """Why it has no result. It is `None` if it has succeeded."""
    _result: Any = field(repr=False)

    @property
    def result(self) -> Result_co:
        """What it returned. This raises `error` if it did not succeed."""
        if self.error is not None:
            raise self.error
        result: Result_co = self._result
        return result


def call_all(parent: Job, name: str, children: Iterable[Child[Any]]) -> list[Ended[Any]]:
    children = list(children)
    for child in children:
        if not isinstance(child, Child):
            raise Invalid(f"call_all takes each job as a Child(task, payload), not a {type(child).__name__}")
    jobs = [_children.Child(*follow_up(parent, it._task, it._payload, it._options)) for it in children]
    # Making a model's decoder is slow, and thousands of children may have the same model.
    decoders = {model: _decoder(model) for model in {child._model for child in children}}
    ends = call_effect(_children.call, text(name, "a call's name"), jobs)
    if ends is None:
        raise Waiting
    what = f"the result of the call {name!r}"
    return [
        _read(end, _checked(child._decode) if child._decode else decoders[child._model], what)
        for child, end in zip(children, ends, strict=True)
    ]


def results(model: object) -> Iterator[Ended[Any]]:
    decode, start = _decoder(model), 0
    while page := call(_children.results, start):
        start += len(page)
        yield from (_read(end, decode, f"the result of the job {end.id}") for end in page)
        # Otherwise this page would stay in memory while the next one is read.
        del page


def _read(end: Any, decode: _models.Decoder, what: str) -> Ended[Any]:
    """`end` is the record `ended` of the WIT."""
    state = end.state.name.lower()
    if state == "succeeded":
        return Ended(end.id, state, None, decode(end.value, what))
    return Ended(end.id, state, ChildError(end.id, state, end.value.decode(errors="replace")), None)


def _decoder(model: object) -> _models.Decoder:
    if model is bytes:
        return lambda data, _: data
    return _json_or_bytes if model is None else _models.saved_value_decoder(model)


def _json_or_bytes(data: bytes, _what: str) -> Any:
    try:
        return json.loads(data.decode() or "null")
    except (ValueError, RecursionError):
        return data


def _checked(decode: Callable[[bytes], object]) -> _models.Decoder:
    """Wraps the `decode` of a typed task, which would fail in the same way on every attempt."""

    def checked(data: bytes, what: str) -> object:
        try:
            return decode(data)
        except Exception as error:  # noqa: BLE001 - It is the caller's own function, and may raise anything.
            raise Invalid(f"{what} does not decode: {_models.describe_error(error)}") from None

    return checked
