"""What the handler of an app task knows of its job, and what it can add to the answer."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from .._errors import Invalid
from .._follow_ups import Ends, Options, ThenOptions, follow_up
from .._job import Job
from ._ids import new_id
from ._log import JobLog
from ._protocol import Delivery, write_bytes


@dataclass
class PendingEffects:
    """What a handler has asked for so far."""

    log: JobLog = field(default_factory=JobLog)
    follow_ups: list[dict[str, Any]] = field(default_factory=list)
    then: dict[str, Any] | None = None
    is_answered: bool = False


class Context:
    """A handler's link to its job."""

    job: Job
    """The job that is running."""
    parent: str | None
    """The id of the job that enqueued this one."""
    awaited: Ends | None
    """In a job that `then` made, how the follow-ups ended."""
    log: logging.Logger
    """Writes to the job's log, which the node gets when the attempt ends."""

    def __init__(self, delivery: Delivery, effects: PendingEffects) -> None:
        self.job, self.parent, self.awaited = delivery.job, delivery.parent, delivery.awaited
        self._effects = effects
        # `logging.getLogger` would share one logger among the jobs that run at the same time.
        self.log = logging.Logger(delivery.job.task)  # noqa: LOG001
        self.log.addHandler(effects.log)

    def enqueue(self, task: str, payload: object = b"", **options: Unpack[Options]) -> str:
        """Adds a job that is stored when this one succeeds, and gives its id. `.task` is this plugin's."""
        job = self._follow_up(task, payload, options)
        job_id = str(job.setdefault("id", new_id()))
        self._effects.follow_ups.append(job)
        return job_id

    def then(self, task: str, payload: object = b"", **options: Unpack[ThenOptions]) -> None:
        """Adds the one job that runs once all of this job's follow-ups have ended. The node chooses its id."""
        job = self._follow_up(task, payload, options)
        if "delay" in job or "run_at" in job:
            raise Invalid("a `then` job takes no `delay` or `run_at`: it can snooze")
        if "debounce" in job:
            raise Invalid("a `then` job takes no `debounce`: it starts when the follow-ups end")
        if "id" in job:
            raise Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice")
        if self._effects.then is not None:
            raise Invalid("a job has one `then` at most")
        self._effects.then = job

    def _follow_up(self, task: str, payload: object, options: Mapping[str, Any]) -> dict[str, Any]:
        if self._effects.is_answered:
            raise Invalid("this context's job has ended: finish all work before the handler returns")
        # The node would refuse these too, but only after the handler's transaction has committed.
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise Invalid(f"a follow-up has no field `{unknown[0]}`")
        job_json, data = follow_up(self.job, task, payload, options)
        job: dict[str, Any] = json.loads(job_json)
        return job | write_bytes("payload", data)
