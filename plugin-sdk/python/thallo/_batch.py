"""Handlers that take many jobs of one task in one call."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, Unpack

from . import _models
from ._context import Context
from ._errors import Fatal
from ._failure import failure
from ._follow_ups import Options, follow_up
from ._handler import encode_result, or_fatal
from ._host import call, interface
from ._job import Job, read_job

Payload_co = TypeVar("Payload_co", covariant=True)

Outcome = bytes | BaseException
"""One job's encoded result, or the reason why it has none."""

_batch, _tenant = interface("batch"), interface("tenant")


@dataclass(frozen=True, eq=False)
class Item(Generic[Payload_co]):
    """One job of a batch."""

    job: Job
    payload: Payload_co
    # Its place among the node's items, which also have those whose payloads did not decode.
    _index: int = field(repr=False)

    def enqueue(self, task: str, payload: object = b"", **options: Unpack[Options]) -> str:
        """Adds a job that is stored if this item succeeds, and gives its id. `.task` is this plugin's."""
        return str(call(_batch.enqueue, self._index, *follow_up(self.job, task, payload, options)))


class BatchServer:
    """Hands the running batch to a handler."""

    def __init__(self, handler: Callable[..., object], run_async: Callable[[Awaitable[object]], object]) -> None:
        if len(_models.parameters(handler)) != 2:
            raise TypeError(f"the batch handler {handler.__name__} must take (ctx, items)")
        self._handler, self._run_async = handler, run_async

    def outcomes(self) -> list[Outcome]:
        """One for each job of the batch. The handler does not see a job whose payload does not decode."""
        tenant = _tenant.current()
        outcomes: dict[int, Outcome] = {}
        items: dict[int, Item[Any]] = {}
        for index, given in enumerate(call(_batch.items)):
            try:
                items[index] = Item(read_job(given.job, tenant), self._decode(given.payload), index)
            # A model's own validator may raise anything, and that concerns only this job.
            except Exception as error:  # noqa: BLE001
                outcomes[index] = error
        if items:
            outcomes.update(zip(items, map(_encode, self._call(list(items.values()))), strict=True))
        return [outcomes[index] for index in range(len(outcomes))]

    def serve(self, _payload: bytes) -> bytes:
        """Passes the outcomes to the node. The call of a batch has no payload and no result of its own."""
        outcomes = [
            _batch.Outcome_Succeeded(outcome) if isinstance(outcome, bytes) else failure(outcome).for_item()
            for outcome in self.outcomes()
        ]
        call(_batch.finish, outcomes)
        return b""

    def _call(self, items: list[Item[Any]]) -> list[object]:
        # The handler may change the list.
        wanted = len(items)
        returned = self._handler(Context(), items)
        if inspect.iscoroutine(returned):
            returned = self._run_async(returned)
        if returned is None:
            return [None] * wanted
        if not isinstance(returned, list | tuple | Iterator):
            raise Fatal(f"a batch handler gives a list of outcomes or None, not a {type(returned).__name__}")
        if len(outcomes := list(returned)) != wanted:
            raise Fatal(
                f"a batch handler gives one outcome for each item, and this one gave {len(outcomes)} for {wanted}"
            )
        return outcomes

    def _decode(self, payload: bytes) -> Any:
        return payload if self._decoder is None else or_fatal(self._decoder, payload, "the payload")

    @cached_property
    def _decoder(self) -> _models.Decoder | None:
        """`None` for raw bytes. It is not made before the first job, since a model may be defined below its handler."""
        # A module may import these names only for its type checker.
        payload = _payload_type(_models.last_annotation(self._handler, {"Item": Item, "Sequence": Sequence}))
        return None if payload is bytes else _models.payload_decoder(payload)


def _payload_type(annotation: object) -> object:
    """The `P` of `list[Item[P]]`, also behind a name that a `type` statement gave to the list or the item."""
    annotation = getattr(annotation, "__value__", annotation)
    if not (arguments := typing.get_args(annotation)):
        return None
    return arguments[0] if typing.get_origin(annotation) is Item else _payload_type(arguments[0])


def _encode(outcome: object) -> Outcome:
    if isinstance(outcome, BaseException):
        return outcome
    try:
        return encode_result(outcome)
    except Fatal as error:
        return error
