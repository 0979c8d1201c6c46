"""A job under test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from .._follow_ups import Ends
from ._records import Report
from ._rules import DEFAULT_MAX_ATTEMPTS
from ._waits import History


@dataclass
class TestJob:
    """A job to hand to a handler. It keeps its steps and its signals from one attempt to the next."""

    # Without this, pytest would take the class for a group of tests.
    __test__ = False

    payload: object = b""
    """It is written as JSON unless it is `bytes`, and decoded as on a node."""
    _: KW_ONLY
    task: str | None = None
    """`plugin.task`. By default it is the name that the node has for the handler, or else `test.FUNCTION`."""
    id: str | None = None
    """By default the node gives it one."""
    queue: str = "default"
    attempt: int = 1
    max_attempts: int = DEFAULT_MAX_ATTEMPTS
    group: str | None = None
    tenant: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    parent: str | None = None
    """Makes it a follow-up of the job with this id."""
    awaited: Ends | None = None
    """Makes it a job that `ctx.then` made, after follow-ups that ended so."""
    results: Sequence[object] | None = None
    """Makes it a job that `ctx.then(results=True)` made. Each is a follow-up's result, or else its `ChildError`."""
    _history: History = field(default_factory=History, init=False, repr=False)

    def __post_init__(self) -> None:
        for name, count in (("attempt", self.attempt), ("max_attempts", self.max_attempts)):
            if count < 1:
                raise ValueError(f"`{name}` must be a whole number from 1, not {count}")

    def run(self, handler: Callable[..., object]) -> Report:
        """Runs `handler` once, on a node with no state and no grants. A batch handler gets a batch of one."""
        from ._node import TestNode

        return TestNode().run(self, handler)
