"""Runs the jobs of a test node's queue."""

import itertools
from collections.abc import Callable
from datetime import datetime

from .._tasks import is_batch_handler
from ._attempt import Attempt, Call, call_handler
from ._entry import Entry
from ._queue import Queue
from ._records import Report
from ._rules import plugin_of
from ._servers import Grants

Handler = Callable[..., object]

_DEFAULT_BATCH_SIZE = 100


class NeverEnds(AssertionError):
    """The jobs cannot come to an end. Its cause is the last exception of a handler, if there was one."""


class Worker:
    """Has the node's handlers and their plugins' state. It adds a report to `runs` for each job that it runs."""

    def __init__(self, queue: Queue, grants: Grants, runs: list[Report], max_calls: int) -> None:
        self._queue, self._grants, self._runs, self._max_calls = queue, grants, runs, max_calls
        self._ids = (f"test-job-{number}" for number in itertools.count(1))
        self.handlers: dict[str, Handler] = {}
        self.batch_sizes: dict[str, int] = {}
        # The first plugin that is added takes over the state that was there before it.
        self._main_state: dict[str, bytes] = {}
        self._states: dict[str, dict[str, bytes]] = {}

    def add_task(self, name: str, handler: Handler) -> None:
        self.handlers[name] = handler
        self._states.setdefault(plugin_of(name), {} if self._states else self._main_state)
        self._queue.unpark(name)

    def new_id(self) -> str:
        return next(self._ids)

    def state(self, plugin: str | None) -> dict[str, bytes]:
        if plugin is not None and plugin not in self._states:
            raise LookupError(f"the node has no plugin {plugin}")
        return self._main_state if plugin is None else self._states[plugin]

    def lacks(self, task: str) -> str:
        has = ", ".join(self.handlers) or "none: add them with `TestNode.plugin`"
        return f"the node has no task {task} (it has {has})"

    def run_once(self, handler: Handler, attempts: list[Attempt]) -> list[Report]:
        """Runs jobs that are not in the queue."""
        reports = self._call(handler, attempts).reports
        self._runs.extend(reports)
        return reports

    def run_queue(self, until: datetime | None) -> None:
        __tracebackhide__ = True
        calls = 0
        while first := self._queue.claim(until):
            # The jobs that are claimed and not yet settled, with one list for each call.
            batches = [[first]]
            try:
                if (handler := self.handlers.get(first.record.task)) is None:
                    self._park(first)
                    continue
                if calls == self._max_calls:
                    raise self._endless(first) from self._runs[-1].exception
                calls += 1
                size = self.batch_sizes.get(first.record.task, _DEFAULT_BATCH_SIZE) if is_batch_handler(handler) else 1
                batches = [self._queue.start(first, size)]
                while batches:
                    batches[:1] = self._run_entries(handler, batches[0])
            except BaseException:
                self._queue.hand_back([entry for batch in batches for entry in batch])
                raise

    def _park(self, entry: Entry) -> None:
        __tracebackhide__ = True
        record = entry.record
        if plugin_of(record.task) in self._states:
            raise NeverEnds(f"{self.lacks(record.task)}, so a node would park the job for ever")
        record.state, record.error = "parked", f"there is no plugin {plugin_of(record.task)}.wasm"

    def _run_entries(self, handler: Handler, entries: list[Entry]) -> list[list[Entry]]:
        """Runs the jobs in one call and settles them. If they have to be split instead, it gives the two halves."""
        attempts = [
            Attempt(
                it.next_attempt(),
                it.record.payload_bytes,
                it.history,
                it.record.parent,
                it.record.awaited,
                it.results,
                it.held_groups,
            )
            for it in entries
        ]
        call = self._call(handler, attempts)
        if call.must_split:
            return [entries[: len(entries) // 2], entries[len(entries) // 2 :]]
        self._runs.extend(call.reports)
        if call.wait:
            self._queue.begin_wait(entries[0], call.reports[0], call.wait)
            return []
        for entry, report, made in zip(entries, call.reports, call.follow_ups, strict=True):
            self._queue.settle(entry, report)
            if report.outcome == "succeeded":
                then = made.then_job[1] if made.then_job else None
                self._queue.add_follow_ups(entry.record.id, [job for _, job in made.jobs], then)
                for signal in call.signals:
                    self._queue.signal(signal.id, signal.name, signal.value_bytes)
        return []

    def _call(self, handler: Handler, attempts: list[Attempt]) -> Call:
        state = self._states.get(plugin_of(attempts[0].job.task), self._main_state)
        return call_handler(handler, attempts, self._grants, state, self._queue.now, self.new_id, self._queue.task_of)

    def _endless(self, entry: Entry) -> NeverEnds:
        last = self._runs[-1]
        return NeverEnds(
            f"the jobs have not ended after {self._max_calls} runs. The last was {last.job.task} ({last.outcome}), and "
            f"the next is {entry.record.task}. If they go on for ever, use `run_for`; if not, raise `max_runs`"
        )
