"""A store's rules for jobs: which are duplicates, which runs next, and what each outcome leads to."""

import itertools
from collections import defaultdict, deque
from datetime import datetime, timedelta

from ._entry import Debounce, Entry, FanIn
from ._records import JobRecord, JobState, Report
from ._rules import LONGEST, NewJob, plugin_of
from ._timers import Timers
from ._turns import Turns
from ._waits import ChildrenWait, End, SignalWait, count_ends

_FIRST_BACKOFF, _MAX_BACKOFF = timedelta(seconds=1), timedelta(hours=1)
_MAX_THROTTLE = timedelta(hours=1)
_ZERO = timedelta(0)

# A queue, and a tenant or else a plugin.
_ThrottleKey = tuple[str, str | None, str | None]


class Queue:
    """All of a node's queues, and its clock. They share one order, as if one worker served them all."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.entries: dict[str, Entry] = {}
        self._ready = Turns()
        self._starts, self._expiries = Timers(), Timers()
        self._throttled_until: dict[_ThrottleKey, datetime] = {}
        self._groups: dict[tuple[str, str], deque[Entry]] = {}
        self._unique_holders: dict[tuple[str | None, str | None], Entry] = {}

    def add(self, spec: NewJob, parent: str | None) -> Entry | None:
        """Gives `None` for a duplicate, which a debounced job is too if another job has taken its payload."""
        self._promote_due()
        holder = self._unique_holders.get((spec.queue, spec.unique))
        if spec.debounce is not None and holder and not holder.has_ended and spec.id not in self.entries:
            return self._debounce(holder, spec, parent)
        if entry := self._store_unless_duplicate(spec, parent):
            self._start_at(entry, spec.run_at or self.now + (spec.delay or spec.debounce or _ZERO))
        return entry

    def add_follow_ups(self, parent: str, jobs: list[NewJob], then: NewJob | None) -> None:
        waiting = self._store_unless_duplicate(then, parent) if then else None
        fan_in = None
        if waiting:
            fan_in = waiting.fan_in = FanIn(waiting, len(jobs))
            if not jobs:
                self._release(fan_in)
        for job in jobs:
            if entry := self.add(job, parent):
                entry.counts_toward = fan_in
            elif fan_in:
                self._count(fan_in, End(str(job.id), "duplicate"))

    def task_of(self, id: str) -> str | None:
        return self.entries[id].record.task if id in self.entries else None

    def signal(self, id: str, name: str, value: bytes) -> bool:
        """Gives whether the job took it. It does not if it is unknown, has ended or is full."""
        self._promote_due()
        entry = self.entries.get(id)
        if entry is None or entry.has_ended or not entry.history.mailbox.add(name, value, self.now):
            return False
        if (entry.record.state, entry.awaited_signal) == ("waiting", name):
            self._make_ready(entry)
        return True

    def cancel(self, entry: Entry) -> None:
        entry.record.error = None
        self._end(entry, "cancelled")

    def descendants(self, ancestor: Entry) -> list[Entry]:
        """Its children and follow-ups, theirs, and so on. Each comes after its parent."""
        by_parent: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in self.entries.values():
            by_parent[entry.record.parent].append(entry)
        found = by_parent.pop(ancestor.record.id, [])
        for entry in found:
            found.extend(by_parent.pop(entry.record.id, []))
        return found

    def retry(self, entry: Entry) -> None:
        """As an operator does. A job that has ended gets all its attempts back, and a retrying one only starts now."""
        if not entry.has_ended:
            return self._make_ready(entry)
        if entry.spec.unique:
            holder = self._unique_holders.get(key := (entry.spec.queue, entry.spec.unique))
            if holder and not holder.has_ended:
                raise ValueError(f"job {entry.record.id} cannot be retried while {holder.record.id} holds its key")
            self._unique_holders[key] = entry
        entry.record.attempt, entry.record.error, entry.expires_at = 0, None, None
        for call in entry.history.calls.values():
            call.must_read_again = True
        if entry.caller:
            entry.caller[1].retries += 1
        if entry.fan_in and entry.fan_in.remaining:
            entry.record.state = "scheduled"
        else:
            self._make_ready(entry)

    def claim(self, until: datetime | None) -> Entry | None:
        """Gives the next job to run. If none is ready, the clock moves to when one is, but not past `until`."""
        while True:
            self._promote_due()
            while entry := self._ready.pop():
                throttled_until = self._throttled_until.get(_throttle_key(entry), self.now)
                if throttled_until <= self.now or entry.spec.exclusive:
                    return entry
                self._put_off(entry, "ready", throttled_until)
            due = min(filter(None, [self._starts.next_due(), self._expiries.next_due()]), default=None)
            if due is None or (until is not None and due > until):
                return None
            self.now = due

    def start(self, first: Entry, size: int) -> list[Entry]:
        """Gives a claimed job and the ready ones that may share a call with it, up to `size` in all."""
        alike = (
            other
            for other in self._ready.line_of(first)
            if (other.spec.task, other.spec.queue, other.spec.exclusive) == (first.spec.task, first.spec.queue, None)
        )
        entries = [first, *itertools.islice(alike, 0 if first.spec.exclusive else size - 1)]
        for entry in entries:
            self._ready.discard(entry)
            entry.debounce = None
        return entries

    def hand_back(self, entries: list[Entry]) -> None:
        """For jobs that were claimed and did not run. They go to the front."""
        for entry in reversed(entries):
            self._ready.push_front(entry)

    def unpark(self, task: str) -> None:
        for entry in self.entries.values():
            if (entry.record.state, entry.record.task) == ("parked", task):
                self._make_ready(entry)

    def begin_wait(self, entry: Entry, report: Report, wait: SignalWait | ChildrenWait) -> None:
        """Settles an attempt that has to wait. The job keeps its attempt, its place in its group and its unique key."""
        entry.record.runs.append(report)
        entry.record.state, entry.record.error = "waiting", None
        self._expiries.cancel(entry)
        if isinstance(wait, SignalWait):
            entry.awaited_signal, entry.awaited_children = wait.name, set()
            if wait.deadline is not None:
                self._starts.set(entry, wait.deadline)
            return
        entry.awaited_signal, entry.awaited_children = None, set(wait.unfinished)
        for child in wait.unfinished:
            if not child.is_stored and (stored := self.add(child.spec, entry.record.id)):
                child.is_stored, stored.caller = True, (entry, child)

    def settle(self, entry: Entry, report: Report) -> None:
        record = entry.record
        record.runs.append(report)
        record.error = report.error
        if report.outcome == "throttle":
            key, until = _throttle_key(entry), self.now + min(report.delay or _ZERO, _MAX_THROTTLE)
            self._throttled_until[key] = max(self._throttled_until.get(key, until), until)
        elif report.outcome == "snooze":
            # A snoozed job goes on with the same attempt, so it expires only if that fails.
            self._expiries.cancel(entry)
        if report.outcome in ("snooze", "throttle"):
            return self._put_off(entry, "scheduled", self.now + (report.delay or _ZERO))
        record.attempt += 1
        if report.outcome == "retry" and record.attempt < entry.max_attempts:
            backoff = min(_FIRST_BACKOFF * 2 ** min(record.attempt - 1, 32), _MAX_BACKOFF)
            delay = backoff if report.delay is None else min(report.delay, LONGEST)
            self._watch_expiry(entry)
            return self._put_off(entry, "retrying", self.now + delay)
        self._end(entry, "succeeded" if report.outcome == "succeeded" else "dead")

    def _debounce(self, holder: Entry, spec: NewJob, parent: str | None) -> Entry | None:
        """Gives the job's payload to `holder`, or else to the job that waits for the key, which may be a new one."""
        entry = holder if holder.takes_update(spec) else holder.successor
        if entry is None or entry.has_ended:
            holder.successor = self._store(spec, parent)
            return holder.successor
        if entry.debounce and entry.takes_update(spec):
            entry.spec.payload = entry.record.payload_bytes = spec.payload
            entry.spec.headers = spec.headers
            entry.debounce.due = min(self.now + (spec.debounce or _ZERO), entry.debounce.latest)
            # A job that has joined its group keeps its place there. So does a ready one that may be put off no longer.
            keeps_place = entry.is_in_group or (entry.record.state != "scheduled" and entry.debounce.due <= self.now)
            if entry is holder and not keeps_place:
                self._start_at(entry, entry.debounce.due)
        return None

    def _store_unless_duplicate(self, spec: NewJob, parent: str | None) -> Entry | None:
        holder = self._unique_holders.get((spec.queue, spec.unique))
        # A key that has outlasted its job holds back no debounced job, whose update would be lost.
        outlasts = holder and holder.unique_until > self.now and spec.debounce is None
        if (holder and not holder.has_ended) or outlasts or spec.id in self.entries:
            return None
        entry = self._store(spec, parent)
        if spec.unique:
            self._unique_holders[spec.queue, spec.unique] = entry
        return entry

    def _store(self, spec: NewJob, parent: str | None) -> Entry:
        assert spec.id is not None and spec.queue is not None
        longest = LONGEST if spec.debounce_max is None else spec.debounce_max
        entry = self.entries[spec.id] = Entry(
            JobRecord(spec.id, spec.task, spec.queue, "scheduled", 0, parent, spec.payload, tenant=spec.tenant),
            spec,
            unique_until=self.now + (spec.unique_for or _ZERO),
            expires_at=self.now + spec.expires_in if spec.expires_in else spec.expires_at,
            debounce=None if spec.debounce is None else Debounce(self.now + spec.debounce, self.now + longest),
        )
        self._watch_expiry(entry)
        return entry

    def _watch_expiry(self, entry: Entry) -> None:
        if entry.expires_at:
            self._expiries.set(entry, entry.expires_at)

    def _start_at(self, entry: Entry, due: datetime) -> None:
        if due > self.now:
            self._put_off(entry, "scheduled", due)
        else:
            self._make_ready(entry)

    def _put_off(self, entry: Entry, state: JobState, due: datetime) -> None:
        entry.record.state = state
        self._ready.discard(entry)
        self._starts.set(entry, due)

    def _promote_due(self) -> None:
        while entry := self._expiries.pop_due(self.now):
            entry.record.error = "expired"
            self._end(entry, "cancelled")
        while entry := self._starts.pop_due(self.now):
            self._make_ready(entry)

    def _make_ready(self, entry: Entry) -> None:
        """A job joins its group when it is first due, and keeps its place until it ends. Only a group's head runs."""
        entry.record.state = "ready"
        self._starts.cancel(entry)
        if entry.spec.group and not entry.is_in_group:
            entry.is_in_group = True
            group = self._groups.setdefault((entry.record.queue, entry.spec.group), deque())
            group.append(entry)
            if len(group) > 1:
                return
        self._ready.push(entry)

    def _end(self, entry: Entry, state: JobState) -> None:
        entry.record.state, entry.debounce = state, None
        self._ready.discard(entry)
        self._starts.cancel(entry)
        self._expiries.cancel(entry)
        self._leave_group(entry)
        # A successor that has expired meanwhile has no debounce any more.
        successor, entry.successor = entry.successor, None
        if successor and successor.debounce:
            self._unique_holders[entry.spec.queue, entry.spec.unique] = successor
            self._start_at(successor, successor.debounce.due)
        fan_in, entry.counts_toward = entry.counts_toward, None
        if fan_in:
            self._count(fan_in, entry.end())
        if entry.caller:
            parent, child = entry.caller
            child.ends.append(entry.end())
            if parent.record.state == "waiting" and child in parent.awaited_children:
                parent.awaited_children.remove(child)
                if not parent.awaited_children:
                    self._make_ready(parent)

    def _leave_group(self, entry: Entry) -> None:
        if entry.spec.group and entry.is_in_group:
            group = self._groups[entry.record.queue, entry.spec.group]
            was_head = group[0] is entry
            group.remove(entry)
            entry.is_in_group = False
            if was_head and group:
                self._make_ready(group[0])

    def _count(self, fan_in: FanIn, end: End) -> None:
        fan_in.ends.append(end)
        fan_in.remaining -= 1
        if fan_in.remaining == 0:
            self._release(fan_in)

    def _release(self, fan_in: FanIn) -> None:
        then = fan_in.then
        then.record.awaited = count_ends(fan_in.ends)
        then.results = fan_in.ends if then.spec.results else None
        if not then.has_ended:
            self._make_ready(then)


def _throttle_key(entry: Entry) -> _ThrottleKey:
    tenant = entry.spec.tenant
    return entry.record.queue, tenant, plugin_of(entry.spec.task) if tenant is None else None
