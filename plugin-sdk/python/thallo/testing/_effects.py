"""An attempt's state, steps and follow-ups, within a node's limits. All but the steps wait for its success."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from .._errors import Failed, Invalid, TooLarge
from .._job import Job
from ._records import FollowUp
from ._rules import NewJob, check_name, check_size, parse_job, plugin_of, quoted, size
from ._servers import Grants, denied, trace_headers
from ._waits import ChildrenWait, SignalWait

_MAX_BYTES = 32 << 20
_MAX_FOLLOW_UPS = 100_000
_MAX_STEPS = 1000
# What a key, a job or a header counts for beside its own text.
_OVERHEAD = 32


def to_millis(time: datetime) -> int:
    """Milliseconds since 1970, as the node's clock gives them."""
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


class Budget:
    """Counts the bytes of an attempt's effects."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, count: int) -> None:
        if self._spent + count > _MAX_BYTES:
            raise TooLarge("the job's state, follow-ups and steps are past the limit of 32 MiB")
        self._spent += count


class Steps:
    """The interfaces `steps` and `workflow` of the WIT. Signals and calls count here as steps too."""

    def __init__(self, saved: dict[str, bytes], budget: Budget, now: datetime) -> None:
        self._saved, self._budget, self._used = saved, budget, 0
        self._now_ms = to_millis(now)
        self._begun: set[str] = set()
        self._running: list[str] = []
        self.must_wait: SignalWait | ChildrenWait | None = None
        """Once this is set, the attempt ends as this wait."""
        self.has_sent_signal = False

    def begin_step(self, name: str) -> bytes | None:
        self.take_name(name)
        self.check_room()
        if (value := self._saved.get(name)) is not None:
            self.count(len(value))
        elif self.must_wait:
            raise Failed(f"the step {quoted(name)} cannot begin, since the job waits for {quoted(self.must_wait.name)}")
        return value

    def take_name(self, name: str) -> None:
        if check_name("step name", name) in self._begun:
            raise Invalid(f"the step name {quoted(name)} is used twice: give each step its own")
        self._begun.add(name)

    def enter_step(self, name: str) -> None:
        self._running.append(name)

    def leave_step(self, name: str) -> None:
        self._running = [running for running in self._running if running != name]

    def wait(self, name: str, ms: int) -> int:
        self._refuse_after_signal("wait")
        saved = self.begin_step(name)
        if saved is None:
            self.save(name, saved := str(self._now_ms + ms).encode())
        if not saved.isdigit():
            raise Invalid(f"the result of the step {quoted(name)} does not decode: it is not a time")
        return max(int(saved) - self._now_ms, 0)

    def may_begin_wait(self, effect: str) -> bool:
        """Checks a receive or a call. It starts nothing if the attempt already ends as an earlier wait."""
        self.refuse_inside(effect)
        if self.must_wait:
            return False
        self._refuse_after_signal(effect)
        return True

    def refuse_inside(self, effect: str) -> None:
        if self._running:
            step = f"the step {quoted(self._running[-1])}"
            raise Invalid(f"cannot {effect} inside {step}: a later attempt would skip it. Do that outside the step")

    def save(self, name: str, value: bytes) -> None:
        self.save_after(name, value, lambda: None)

    def save_after(self, name: str, value: bytes, commit: Callable[[], None]) -> None:
        """Calls `commit` only if the result is within the limits, and saves the result only if that succeeds."""
        self.count(len(check_size("the step's result", value)))
        commit()
        self._saved[name] = value

    def check_room(self) -> None:
        if self._used >= _MAX_STEPS:
            raise TooLarge(f"the job is past the limit of {_MAX_STEPS} steps")

    def count(self, result_size: int) -> None:
        self.check_room()
        self._budget.spend(result_size)
        self._used += 1

    def _refuse_after_signal(self, effect: str) -> None:
        if self.has_sent_signal:
            raise Invalid(f"cannot {effect} after sending a signal, which leaves only when this job has succeeded")


class PendingState:
    """The interface `state` of the WIT."""

    def __init__(self, committed: dict[str, bytes], budget: Budget, steps: Steps) -> None:
        self._committed, self._budget, self._steps = committed, budget, steps
        self._read: set[str] = set()
        self._writes: dict[str, bytes | None] = {}

    def get(self, key: str) -> bytes | None:
        check_name("state key", key)
        self._steps.refuse_inside("read state")
        if key in self._writes:
            return self._writes[key]
        if key not in self._read:
            self._budget.spend(size(key) + _OVERHEAD)
            self._read.add(key)
        return self._committed.get(key)

    def set(self, key: str, value: bytes) -> None:
        self._write(check_name("state key", key), check_size("the value", value))

    def delete(self, key: str) -> None:
        self._write(check_name("state key", key), None)

    def commit(self) -> None:
        for key, value in self._writes.items():
            if value is None:
                self._committed.pop(key, None)
            else:
                self._committed[key] = value

    def _write(self, key: str, value: bytes | None) -> None:
        self._steps.refuse_inside("delete state" if value is None else "write state")
        added = -len(self._writes[key] or b"") if key in self._writes else size(key) + _OVERHEAD
        self._budget.spend(added + len(value or b""))
        self._writes[key] = value


class PendingFollowUps:
    """`enqueue` and `then` of the WIT. It keeps each job twice: as the handler wrote it, and as the queue takes it."""

    def __init__(
        self, parent: Job, grants: Grants, budget: Budget, steps: Steps, now: datetime, new_id: Callable[[], str]
    ) -> None:
        self._steps = steps
        self._parent, self._grants, self._budget, self._now, self._new_id = parent, grants, budget, now, new_id
        self.jobs: list[tuple[FollowUp, NewJob]] = []
        self.then_job: tuple[FollowUp, NewJob] | None = None
        self._tasks_by_id: dict[str, str] = {}

    def enqueue(self, text: str, payload: bytes) -> str:
        self._steps.refuse_inside("enqueue")
        job = parse_job(text, payload, self._now)
        self._check_grant(job)
        if len(self.jobs) == _MAX_FOLLOW_UPS:
            raise TooLarge(f"the job is past the limit of {_MAX_FOLLOW_UPS} follow-ups")
        self.jobs.append((follow_up := self._adopt(job, text), job))
        return follow_up.id

    def then(self, text: str, payload: bytes) -> str:
        self._steps.refuse_inside("call `then`")
        job = parse_job(text, payload, self._now, is_then=True)
        if job.delay is not None or job.run_at is not None:
            raise Invalid("a `then` job takes no `delay` or `run_at`: it can snooze")
        if job.debounce is not None:
            raise Invalid("a `then` job takes no `debounce`: it starts when the follow-ups end")
        if job.id is not None:
            raise Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice")
        self._check_grant(job)
        if self.then_job is not None:
            raise Invalid("a job has one `then` at most")
        self.then_job = (follow_up := self._adopt(job, text), job)
        return follow_up.id

    def adopt_child(self, job: NewJob, text: str) -> FollowUp:
        """A child gets its grant and its defaults as a follow-up does, but is not stored with the job's success."""
        self._check_grant(job, "child")
        return self._adopt(job, text)

    def task_of(self, id: str) -> str | None:
        """The task of the follow-up or the `then` job with this id."""
        return self._tasks_by_id.get(id)

    def check_signal_grant(self, task: str) -> None:
        if plugin_of(task) != plugin_of(self._parent.task) and not self._is_granted(task):
            raise denied(f"a signal to a job of the task {task}", "enqueue")

    def _check_grant(self, job: NewJob, kind: str = "follow-up") -> None:
        if not job.exclusive and plugin_of(job.task) == plugin_of(self._parent.task):
            return
        if not self._is_granted(job.task):
            article = "an exclusive" if job.exclusive else "a"
            raise denied(f"{article} {kind} of the task {job.task}", "enqueue")

    def _is_granted(self, task: str) -> bool:
        return bool({"*", f"{plugin_of(task)}.*", task} & set(self._grants.enqueue))

    def _adopt(self, job: NewJob, text: str) -> FollowUp:
        job.id, job.queue = job.id or self._new_id(), job.queue or self._parent.queue
        job.tenant = job.tenant or self._parent.tenant
        job.headers |= trace_headers(self._parent.headers, job.headers)
        texts = [job.id, job.task, job.group or "", job.unique or "", job.tenant or ""]
        texts += [*job.headers, *job.headers.values()]
        self._budget.spend(len(job.payload) + sum(map(size, texts)) + (1 + len(job.headers)) * _OVERHEAD)
        self._tasks_by_id.setdefault(job.id, job.task)
        return FollowUp(job.id, job.task, json.loads(text), job.payload)
