"""A node under test: its plugins, its grants, its state and its queue."""

import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from types import ModuleType
from typing import Any, Self, TypeVar

from .._errors import Duration, to_timedelta
from .._host import from_json, text, to_bytes, to_json
from .._job import Job
from .._tasks import server
from . import _sandbox
from ._attempt import Attempt
from ._effects import PendingFollowUps
from ._job import TestJob
from ._plugins import find_tasks
from ._queue import Entry, Queue
from ._records import JobRecord, Report
from ._rules import NewJob, check_size, check_task, plugin_of
from ._secrets import Secret
from ._servers import Grants, HttpFake, RedisFake, SqlFake

Handler = Callable[..., object]
T = TypeVar("T")

_MAX_RUNS = 10_000


class NeverEnds(AssertionError):
    """The jobs cannot come to an end. Its cause is the last exception of a handler, if there was one."""


class TestNode:
    """A node that runs handlers in this process. It has no state and grants nothing until told to.

    Its clock stands at `now`. One call of `run_to_end` or `run_for` gives up after `max_runs` runs of handlers.
    """

    # Without this, pytest would take the class for a group of tests.
    __test__ = False

    def __init__(self, *, now: datetime = datetime(2030, 1, 1, tzinfo=UTC), max_runs: int = _MAX_RUNS) -> None:
        if now.utcoffset() is None:
            raise ValueError("`now` needs a time zone")
        self.runs: list[Report] = []
        """Every run of a handler so far, in order."""
        self._max_runs = max_runs
        self._grants = Grants()
        self._queue = Queue(now.astimezone(UTC))
        self._handlers: dict[str, Handler] = {}
        # The first plugin that is added takes over the state that was there before it.
        self._main_state: dict[str, bytes] = {}
        self._states: dict[str, dict[str, bytes]] = {}
        self._ids = (f"test-job-{number}" for number in itertools.count(1))

    def plugin(self, name: str, module: ModuleType) -> Self:
        """Adds the tasks of a module such as `plugin`, as if it were built to `NAME.wasm`."""
        for task, handler in find_tasks(module).items():
            self.task(f"{name}.{task}", handler)
        return self

    def task(self, name: str, handler: Handler) -> Self:
        """Adds or replaces the handler of one task, named `plugin.task`."""
        name = check_task(name)
        self._handlers[name] = handler
        self._states.setdefault(plugin_of(name), {} if self._states else self._main_state)
        self._queue.unpark(name)
        return self

    def enqueue(self, pattern: str) -> Self:
        """Grants follow-ups for another plugin, and exclusive ones: `plugin.task`, `plugin.*` or `*`."""
        self._grants.enqueue.append(pattern if pattern.endswith("*") else check_task(pattern))
        return self

    def env(self, name: str, value: str) -> Self:
        """Grants a variable, to `ctx.env` and to `os.environ`."""
        self._grants.env[name] = text(value, f"the variable {name}")
        return self

    def secret(self, name: str, value: str | bytes) -> Self:
        """Grants a secret, for any origin. The handler gets a placeholder, and the function of `http` gets `value`.

        `value` is also the key of `ctx.hmac`.
        """
        key = value if isinstance(value, bytes) else text(value, f"the secret {name}").encode()
        if not key:
            raise ValueError(f"the secret {name} is empty")
        secret = self._grants.secrets[name] = Secret(name, key)
        return self.env(name, secret.placeholder)

    def http(self, server: HttpFake) -> Self:
        """Grants HTTP. `server` takes each `Request`, and returns an `HttpReply` or raises `Failed`."""
        self._grants.http = _check_server("http", server)
        return self

    def sql(self, name: str, database: SqlFake) -> Self:
        """Grants a database. `database(statement, parameters)` returns rows as dicts, or how many rows changed."""
        self._grants.sql[name] = _check_server("sql", database)
        return self

    def redis(self, name: str, server: RedisFake) -> Self:
        """Grants a Redis server. `server(words)` returns `None`, an int, text, bytes or a list of those."""
        self._grants.redis[name] = _check_server("redis", server)
        return self

    def tcp(self, address: str) -> Self:
        """Lets libraries make real connections to `host:port`, such as to a database that the test has started."""
        host, _, port = address.rpartition(":")
        if not host or not port.isdigit():
            raise ValueError(f"{address!r} is not `host:port`")
        self._grants.tcp.add((host.strip("[]"), int(port)))
        return self

    def get(self, key: str, *, plugin: str | None = None) -> Any:
        """Reads committed state, by default the first plugin's. A key that is not there gives `None`."""
        return from_json(self._named_state(plugin).get(key, b""), f"the state at {key!r}")

    def set(self, key: str, value: object, *, plugin: str | None = None) -> None:
        """Writes state, as an earlier job might have."""
        self._named_state(plugin)[key] = to_json(value, f"the state for {key!r}")

    def now(self) -> datetime:
        """What `ctx.now()` gives."""
        return self._queue.now

    def advance(self, duration: Duration) -> None:
        """Moves the clock on, and runs nothing."""
        self._queue.now = self._after(duration)

    def run(self, job: TestJob, handler: Handler | None = None) -> Report:
        """Runs `job` once, with `handler` or else with the node's handler for its task. Follow-ups are only reported.

        State writes count only if it succeeds. Steps stay with `job` either way, and a retry raises its attempt, so
        running it again is its next turn.
        """
        __tracebackhide__ = True
        task = self._task_of(job, handler)
        job.id = job.id or next(self._ids)
        info = Job(job.id, task, job.queue, job.attempt, job.max_attempts, job.group, dict(job.headers))
        attempt = Attempt(info, _payload_of(job), job._steps, job.parent, job.awaited)
        report, _ = _sandbox.run_inside(self._grants, lambda: self._run(attempt, handler or self._handlers[task]))
        job.attempt += report.outcome == "retry"
        return report

    def add(self, job: TestJob) -> JobRecord:
        """Puts a copy of `job` in the queue, and runs nothing. If its id is there already, this gives that job."""
        id = job.id or next(self._ids)
        spec = NewJob(self._task_of(job, None), _payload_of(job), id, job.queue, job.group)
        spec.max_attempts, spec.headers = job.max_attempts, dict(job.headers)
        if entry := self._queue.add(spec, job.parent):
            entry.steps, entry.record.attempt, entry.record.awaited = dict(job._steps), job.attempt - 1, job.awaited
        return self._queue.entries[id].record

    def run_to_end(self, job: TestJob) -> JobRecord:
        """Adds `job`, and runs it and every other job until none is left. The clock jumps over each delay."""
        __tracebackhide__ = True
        record = self.add(job)
        _sandbox.run_inside(self._grants, lambda: self._run_queue(None))
        return record

    def run_for(self, duration: Duration) -> None:
        """Moves the clock on, and runs each job that comes due on the way."""
        __tracebackhide__ = True
        until = self._after(duration)
        _sandbox.run_inside(self._grants, lambda: self._run_queue(until))
        self._queue.now = until

    def jobs(self, task: str | None = None) -> list[JobRecord]:
        """The jobs in the queue, or those of one task, in the order that they were stored."""
        wanted = task and check_task(task)
        return [entry.record for entry in self._queue.entries.values() if wanted in (None, entry.record.task)]

    def _run_queue(self, until: datetime | None) -> None:
        __tracebackhide__ = True
        last_run = len(self.runs) + self._max_runs
        while entry := self._queue.claim(until):
            try:
                if len(self.runs) == last_run:
                    raise self._endless(entry) from self.runs[-1].exception
                self._run_entry(entry)
            except BaseException:
                self._queue.hand_back(entry)
                raise

    def _run_entry(self, entry: Entry) -> None:
        __tracebackhide__ = True
        record = entry.record
        if record.task not in self._handlers:
            if plugin_of(record.task) in self._states:
                raise NeverEnds(f"{self._lacks(record.task)}, so a node would park the job for ever")
            record.state, record.error = "parked", f"there is no plugin {plugin_of(record.task)}.wasm"
            return
        attempt = Attempt(entry.next_attempt(), record.payload_bytes, entry.steps, record.parent, record.awaited)
        report, made = self._run(attempt, self._handlers[record.task])
        self._queue.settle(entry, report)
        if report.outcome == "succeeded":
            then = made.then_job[1] if made.then_job else None
            self._queue.add_follow_ups(record.id, [job for _, job in made.jobs], then)

    def _run(self, attempt: Attempt, handler: Handler) -> tuple[Report, PendingFollowUps]:
        state = self._states.get(plugin_of(attempt.job.task), self._main_state)
        serve = server(handler, _sandbox.run_async)
        report, made = attempt.run(serve, self._grants, state, self._queue.now, self._ids.__next__)
        self.runs.append(report)
        return report, made

    def _task_of(self, job: TestJob, handler: Handler | None) -> str:
        if job.task is not None:
            task = check_task(job.task)
            if handler is None and task not in self._handlers:
                raise LookupError(self._lacks(task))
            return task
        if handler is None:
            raise TypeError('the job names no task: write `TestJob(payload, task="plugin.task")`')
        known = (task for task, it in self._handlers.items() if it is handler)
        name = getattr(handler, "__name__", "")
        return next(known, f"test.{name if name.isidentifier() else 'main'}")

    def _lacks(self, task: str) -> str:
        has = ", ".join(self._handlers) or "none: add them with `TestNode.plugin`"
        return f"the node has no task {task} (it has {has})"

    def _endless(self, entry: Entry) -> NeverEnds:
        last = self.runs[-1]
        return NeverEnds(
            f"the jobs have not ended after {self._max_runs} runs. The last was {last.job.task} ({last.outcome}), and "
            f"the next is {entry.record.task}. If they go on for ever, use `run_for`; if not, raise `max_runs`"
        )

    def _named_state(self, plugin: str | None) -> dict[str, bytes]:
        if plugin is not None and plugin not in self._states:
            raise LookupError(f"the node has no plugin {plugin}")
        return self._main_state if plugin is None else self._states[plugin]

    def _after(self, duration: Duration) -> datetime:
        if to_timedelta(duration) < timedelta(0):
            raise ValueError("the clock cannot go back")
        return self._queue.now + to_timedelta(duration)


def _check_server(grant: str, function: T) -> T:
    if not callable(function):
        raise TypeError(f"`{grant}` takes a function that gives each answer")
    return function


def _payload_of(job: TestJob) -> bytes:
    return check_size("the payload", to_bytes(job.payload, "the payload"))
