"""A node under test: its plugins, its grants, its state and its queue."""

import copy
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from types import ModuleType
from typing import Any, Self, TypeVar, cast

from .._children import EndState
from .._errors import ChildError, Duration, to_timedelta
from .._follow_ups import Ends
from .._host import from_json, text, to_bytes, to_json
from .._job import Job
from .._tasks import is_batch_handler
from . import _sandbox
from ._attempt import Attempt
from ._entry import Entry
from ._job import TestJob
from ._plugins import find_tasks
from ._queue import Queue
from ._records import JobRecord, Report
from ._rules import NewJob, check_name, check_signal, check_size, check_task
from ._secrets import Secret
from ._servers import Grants, HttpFake, RedisFake, SqlFake
from ._waits import End, count_ends
from ._worker import Handler, Worker

T = TypeVar("T")

_MAX_RUNS = 10_000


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
        """Every run of a handler so far, in order. A batch adds one for each job, unless it has to be split."""
        self._grants = Grants()
        self._queue = Queue(now.astimezone(UTC))
        self._worker = Worker(self._queue, self._grants, self.runs, max_runs)
        # The id of the last copy of each added job, by `id(job)`. Keeping the job keeps that number from being reused.
        self._copies: dict[int, tuple[TestJob, str]] = {}

    def plugin(self, name: str, module: ModuleType) -> Self:
        """Adds the tasks of a module such as `plugin`, as if it were built to `NAME.wasm`."""
        for task, handler in find_tasks(module).items():
            self.task(f"{name}.{task}", handler)
        return self

    def task(self, name: str, handler: Handler) -> Self:
        """Adds or replaces the handler of one task, named `plugin.task`."""
        self._worker.add_task(check_task(name), handler)
        return self

    def batch_size(self, task: str, size: int) -> Self:
        """Sets the most jobs in one batch of a task whose handler has `@batch`. The default is 100."""
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"`size` must be a whole number from 1, not {size!r}")
        self._worker.batch_sizes[check_task(task)] = size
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
        return from_json(self._worker.state(plugin).get(key, b""), f"the state at {key!r}")

    def set(self, key: str, value: object, *, plugin: str | None = None) -> None:
        """Writes state, as an earlier job might have."""
        self._worker.state(plugin)[key] = to_json(value, f"the state for {key!r}")

    def now(self) -> datetime:
        """What `ctx.now()` gives."""
        return self._queue.now

    def advance(self, duration: Duration) -> None:
        """Moves the clock on, and runs nothing."""
        self._queue.now = self._after(duration)

    def run(self, job: TestJob, handler: Handler | None = None) -> Report:
        """Runs `job` once, with `handler` or else with the node's handler for its task.

        Its follow-ups, its children and the signals that it sends are only reported. State writes count only if it
        succeeds. Steps stay with `job` either way, and a retry raises its attempt, so running it again is its next
        turn. A batch handler gets a batch of one.
        """
        __tracebackhide__ = True
        task = self._task_of(job, handler)
        return self._run_once([job], task, handler or self._worker.handlers[task])[0]

    def run_batch(self, jobs: Iterable[TestJob], handler: Handler | None = None) -> list[Report]:
        """As `run`, for one call of a handler that has `@batch`. It gives a report for each job.

        If the handler raises, each report has that error. Only the node's queue splits such a batch.
        """
        __tracebackhide__ = True
        if not (jobs := list(jobs)):
            return []
        if len({(self._task_of(job, handler), job.queue, job.tenant) for job in jobs}) > 1:
            raise ValueError("the jobs of a batch must have the same task, queue and tenant")
        task = self._task_of(jobs[0], handler)
        if not is_batch_handler(handler := handler or self._worker.handlers[task]):
            raise TypeError(f"the handler of {task} does not take batches: put `@batch` on it, or use `run`")
        return self._run_once(jobs, task, handler)

    def add(self, job: TestJob) -> JobRecord:
        """Puts a copy of `job` in the queue, and runs nothing. If its id is there already, this gives that job."""
        job_id = job.id or self._worker.new_id()
        spec = NewJob(self._task_of(job, None), _payload_of(job), job_id, job.queue, job.group)
        spec.max_attempts, spec.headers, spec.tenant = job.max_attempts, dict(job.headers), _tenant_of(job)
        if entry := self._queue.add(spec, job.parent):
            entry.history, entry.record.attempt = copy.deepcopy(job._history), job.attempt - 1
            entry.record.awaited, entry.results = _awaited_by(job), _results_of(job)
        self._copies[id(job)] = job, job_id
        return self._queue.entries[job_id].record

    def run_to_end(self, job: TestJob | JobRecord) -> JobRecord:
        """Adds `job`, unless it is a record, and runs every job until none can run.

        The clock jumps over each delay and each signal's timeout. So to send a signal within its timeout, use `add`,
        `run_for` and `signal`, and then pass the record here. A job that waits with no timeout is left `waiting`.
        """
        __tracebackhide__ = True
        record = self.add(job) if isinstance(job, TestJob) else self._entry_of(job).record
        _sandbox.run_inside(self._grants, lambda: self._worker.run_queue(None))
        return record

    def run_for(self, duration: Duration) -> None:
        """Moves the clock on, and runs each job that comes due on the way."""
        __tracebackhide__ = True
        until = self._after(duration)
        _sandbox.run_inside(self._grants, lambda: self._worker.run_queue(until))
        self._queue.now = until

    def signal(self, job: TestJob | JobRecord | str, name: str, value: object = True) -> None:
        """Sends a signal, before or during the job's wait, and runs nothing. A job that was not added keeps it."""
        encoded = check_signal(text(name, "a signal's name"), to_json(value, f"the value for the signal {name!r}"))
        if not isinstance(job, TestJob) or id(job) in self._copies:
            entry = self._entry_of(job)
            if not self._queue.signal(entry.record.id, name, encoded):
                reason = f"it is {entry.record.state}" if entry.has_ended else "it has no room for more"
                raise ValueError(f"job {entry.record.id} takes no signal, since {reason}")
        elif not job._history.mailbox.add(name, encoded, self.now()):
            raise ValueError("the job takes no signal, since it has no room for more")

    def cancel(self, job: TestJob | JobRecord | str, *, children: bool = False) -> int:
        """Cancels a job, as an operator does. With `children` also its descendants, and it gives their number."""
        entry = self._entry_of(job)
        if not entry.has_ended:
            self._queue.cancel(entry)
        elif not children:
            raise ValueError(f"job {entry.record.id} is {entry.record.state}, so it cannot be cancelled")
        descendants = [it for it in self._queue.descendants(entry) if not it.has_ended] if children else []
        for descendant in descendants:
            self._queue.cancel(descendant)
        return len(descendants)

    def retry(self, job: TestJob | JobRecord | str) -> None:
        """Makes a dead, cancelled or retrying job ready, as an operator does, and runs nothing."""
        entry = self._entry_of(job)
        if entry.record.state not in ("dead", "cancelled", "retrying"):
            raise ValueError(f"job {entry.record.id} is {entry.record.state}, so it cannot be retried")
        self._queue.retry(entry)

    def jobs(self, task: str | None = None) -> list[JobRecord]:
        """The jobs in the queue, or those of one task, in the order that they were stored."""
        wanted = task and check_task(task)
        return [entry.record for entry in self._queue.entries.values() if wanted in (None, entry.record.task)]

    def _run_once(self, jobs: list[TestJob], task: str, handler: Handler) -> list[Report]:
        __tracebackhide__ = True
        attempts = [self._attempt_at(job, task) for job in jobs]
        reports = _sandbox.run_inside(self._grants, lambda: self._worker.run_once(handler, attempts))
        for job, report in zip(jobs, reports, strict=True):
            job.attempt += report.outcome == "retry"
        return reports

    def _attempt_at(self, job: TestJob, task: str) -> Attempt:
        job.id = job.id or self._worker.new_id()
        info = Job(
            job.id, task, job.queue, job.attempt, job.max_attempts, job.group, dict(job.headers), _tenant_of(job)
        )
        held_groups = frozenset([(job.queue, job.group)] if job.group else [])
        return Attempt(
            info, _payload_of(job), job._history, job.parent, _awaited_by(job), _results_of(job), held_groups
        )

    def _entry_of(self, job: TestJob | JobRecord | str) -> Entry:
        if isinstance(job, TestJob):
            if id(job) not in self._copies:
                raise LookupError("the job is not in the node's queue: `add` it first")
            job = self._copies[id(job)][1]
        if (job_id := job if isinstance(job, str) else job.id) not in self._queue.entries:
            raise LookupError(f"the node has no job {job_id}")
        return self._queue.entries[job_id]

    def _task_of(self, job: TestJob, handler: Handler | None) -> str:
        if job.task is not None:
            task = check_task(job.task)
            if handler is None and task not in self._worker.handlers:
                raise LookupError(self._worker.lacks(task))
            return task
        if handler is None:
            raise TypeError('the job names no task: write `TestJob(payload, task="plugin.task")`')
        known = (task for task, it in self._worker.handlers.items() if it is handler)
        name = getattr(handler, "__name__", "")
        return next(known, f"test.{name if name.isidentifier() else 'main'}")

    def _after(self, duration: Duration) -> datetime:
        if to_timedelta(duration) < timedelta(0):
            raise ValueError("the clock cannot go back")
        return self._queue.now + to_timedelta(duration)


def _check_server(grant: str, function: T) -> T:
    if not callable(function):
        raise TypeError(f"`{grant}` takes a function that gives each answer")
    return function


def _tenant_of(job: TestJob) -> str | None:
    return None if job.tenant is None else check_name("tenant", text(job.tenant, "the tenant"))


def _awaited_by(job: TestJob) -> Ends | None:
    results = _results_of(job)
    return job.awaited or (None if results is None else count_ends(results))


def _results_of(job: TestJob) -> list[End] | None:
    def end(number: int, result: object) -> End:
        if isinstance(result, ChildError):
            return End(result.id, cast("EndState", result.state), result.message.encode())
        return End(f"test-follow-up-{number}", "succeeded", to_bytes(result, "a follow-up's result"))

    return None if job.results is None else [end(*numbered) for numbered in enumerate(job.results, 1)]


def _payload_of(job: TestJob) -> bytes:
    return check_size("the payload", to_bytes(job.payload, "the payload"))
