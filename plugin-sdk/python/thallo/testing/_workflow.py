"""An attempt's signals and calls, by a node's rules."""

from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any

from .._errors import Invalid, TooLarge
from ._effects import Budget, PendingFollowUps, Steps
from ._records import SentSignal
from ._rules import LONGEST, NewJob, check_name, check_signal, parse_job, quoted
from ._waits import MAX_SIGNALS, CalledChild, ChildrenWait, End, History, Reception, SavedCall, SignalWait

_MAX_CHILDREN = 100_000
_MAX_HELD_GROUPS = 100
_PAGE_SIZE = 1000


class PendingSignals:
    """The interface `signals` of the WIT. `task_of` gives the task of a stored job, by its id."""

    def __init__(
        self,
        history: History,
        steps: Steps,
        follow_ups: PendingFollowUps,
        now: datetime,
        task_of: Callable[[str], str | None],
    ) -> None:
        self._mailbox, self._steps, self._follow_ups = history.mailbox, steps, follow_ups
        self._now, self._task_of = now, task_of
        self._received: Counter[str] = Counter()
        self.sent: list[SentSignal] = []
        self.deliverable: list[SentSignal] = []
        """Those of `sent` whose jobs were known when they were sent."""

    def receive(self, name: str, timeout_ms: int | None) -> Reception | None:
        """Gives `None` if the job must wait."""
        check_name("signal name", name)
        if not self._steps.may_begin_wait("wait for a signal"):
            return None
        self._steps.check_room()
        timeout = (
            None if timeout_ms is None else timedelta(milliseconds=min(timeout_ms, LONGEST.total_seconds() * 1000))
        )
        deadline = None if timeout is None else self._now + timeout
        reception = self._mailbox.receive(name, self._received[name], deadline, self._now)
        self._received[name] += 1
        if not reception.is_settled:
            self._steps.must_wait = SignalWait(name, reception.deadline)
            return None
        self._steps.count(len(reception.value or b""))
        return reception

    def send(self, id: str, name: str, value: bytes) -> None:
        self._steps.refuse_inside("send a signal")
        signal = SentSignal(check_name("job id", id), name, check_signal(name, value))
        if len(self.sent) == MAX_SIGNALS:
            raise TooLarge(f"the job is past the limit of {MAX_SIGNALS} signals that it sends")
        if task := self._task_of(id) or self._follow_ups.task_of(id):
            self._follow_ups.check_signal_grant(task)
            self.deliverable.append(signal)
        self.sent.append(signal)
        self._steps.has_sent_signal = True


class PendingChildren:
    """The interface `children` of the WIT. `held_groups` has a queue and a group for this job and its callers."""

    def __init__(
        self,
        history: History,
        steps: Steps,
        follow_ups: PendingFollowUps,
        budget: Budget,
        now: datetime,
        held_groups: Collection[tuple[str, str]],
        results: list[End] | None,
    ) -> None:
        self._calls, self._steps, self._follow_ups, self._budget = history.calls, steps, follow_ups, budget
        self._now, self._held_groups, self._results = now, held_groups, results

    def call(self, name: str, children: list[Any]) -> list[End] | None:
        """Gives `None` if the job must wait."""
        if not self._steps.may_begin_wait("call a child"):
            return None
        self._steps.take_name(name)
        self._steps.check_room()
        if len(children) > _MAX_CHILDREN:
            raise TooLarge(f"the call is past the limit of {_MAX_CHILDREN} children")
        if name not in self._calls and children:
            if len(self._held_groups) > _MAX_HELD_GROUPS:
                raise TooLarge(f"the chain of calls is past the limit of {_MAX_HELD_GROUPS} jobs with a group")
            self._calls[name] = SavedCall([self._adopt(child.job, child.payload) for child in children])
        # A call with no children saves nothing.
        saved = self._calls.get(name, SavedCall([]))
        if len(saved.children) != len(children):
            change = f"it had {len(saved.children)} children, and now has {len(children)}"
            raise Invalid(f"the result of the call {quoted(name)} does not decode: {change}")
        if (ends := saved.ends()) is None:
            self._steps.must_wait = ChildrenWait(name, [child for child in saved.children if child.end is None])
        else:
            self._steps.count(sum(len(end.value) for end in ends))
        return ends

    def results(self, start: int) -> list[End]:
        if self._results is None:
            raise Invalid("only a `then` job that was made with `results` has results to read")
        return self._results[start : start + _PAGE_SIZE]

    def _adopt(self, text: str, payload: bytes) -> CalledChild:
        job = parse_job(text, payload, self._now)
        _refuse_possible_duplicate(job)
        follow_up = self._follow_ups.adopt_child(job, text)
        if (job.queue, job.group) in self._held_groups:
            raise Invalid(f"a child cannot be in the group {quoted(job.group or '')}, whose head would wait for it")
        return CalledChild(follow_up, job)


def _refuse_possible_duplicate(job: NewJob) -> None:
    for name in ("id", "unique", "debounce"):
        if getattr(job, name) is not None:
            raise Invalid(f"a child takes no `{name}`: its call starts it exactly once")
