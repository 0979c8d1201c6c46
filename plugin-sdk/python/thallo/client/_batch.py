"""Splits jobs into requests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from . import _operations
from ._errors import Conflict, IterationFailed, Refused, ThalloError
from ._new_job import NewJob
from ._operations import Receipt
from ._requests import Operation
from ._settings import Settings
from ._trace import current_span, trace_headers

H = TypeVar("H")

# A node takes more of both. At these sizes a request is answered well within the timeout, and passes the 1 MiB that
# nginx allows by default.
_MAX_JOBS = 1_000
_MAX_BYTES = 1_000_000


class Batch:
    """The jobs of one request. A job that is larger than a batch goes alone."""

    def __init__(self) -> None:
        self.jobs: list[NewJob[Any]] = []
        self._size = 0

    def has_room_for(self, job: NewJob[Any]) -> bool:
        return not self.jobs or (len(self.jobs) < _MAX_JOBS and self._size + job.size <= _MAX_BYTES)

    def add(self, job: NewJob[Any]) -> None:
        self.jobs.append(job)
        self._size += job.size


class BulkEnqueue(Generic[H]):
    """The progress of one `enqueue_all`."""

    def __init__(self, settings: Settings, to_handle: Callable[[Receipt], H]) -> None:
        self._settings, self._to_handle = settings, to_handle
        self._trace = trace_headers(current_span())
        self._batch = Batch()
        self._handles: list[H] = []
        self._conflicts: dict[int, str] = {}

    def add(self, job: NewJob[Any]) -> Operation[None]:
        if not isinstance(job, NewJob):
            raise Refused(f"enqueue_all takes each job as a NewJob(task, payload), not a {type(job).__name__}")
        job = job.with_id().with_trace(self._trace)
        if not self._batch.has_room_for(job):
            yield from self.flush()
        self._batch.add(job)

    def finish(self) -> list[H]:
        """Gives the handles after the last `flush`, or raises if any job met a conflict."""
        if not self._conflicts:
            return self._handles
        index, reason = next(iter(self._conflicts.items()))
        others = ", and the others are stored" if self._handles else ""
        summary = f"{len(self._conflicts)} of {self._answered} jobs were refused{others}; the first, at index {index}"
        error = Conflict(reason if self._answered == 1 else f"{summary}: {reason}")
        error.stored, error.conflicts = self._handles, self._conflicts
        raise error

    def flush(self) -> Operation[None]:
        jobs, self._batch = self._batch.jobs, Batch()
        if not jobs:
            return
        try:
            receipts = yield from _operations.store(self._settings, jobs, self._settings.retry_for)
        except Refused as error:
            if self._answered:
                error.add_note(f"The refused request starts with the job at index {self._answered} of them all.")
            raise
        for index, receipt in enumerate(receipts, self._answered):
            if isinstance(receipt, Conflict):
                self._conflicts[index] = str(receipt)
            else:
                self._handles.append(self._to_handle(receipt))

    @contextmanager
    def reporting_progress(self) -> Iterator[None]:
        """Makes an error tell what was stored before it."""
        try:
            yield
        except Exception as cause:
            if not self._answered:
                raise
            error = cause if isinstance(cause, ThalloError) else IterationFailed(f"the jobs' iterable raised {cause!r}")
            error.stored, error.conflicts = self._handles, self._conflicts
            but = f" except the {len(self._conflicts)} in `conflicts`" if self._conflicts else ""
            error.add_note(
                f"The first {self._answered} jobs are stored{but}, and the error's `stored` has their handles."
            )
            if error is cause:
                raise
            raise error from cause

    @property
    def _answered(self) -> int:
        return len(self._handles) + len(self._conflicts)
