"""A node's checks on debouncing and expiry, in its own words. The client and the fake host share them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

FIELDS = frozenset({"debounce", "debounce_max", "expires_in", "expires_at"})
"""A job that has none of these passes every check here."""


def timing_fault(job: Mapping[str, Any], now: datetime) -> str | None:
    """Why the job is refused, if it is. `job` has the fields that are set, with `timedelta` and `datetime` values."""
    return _debounce_fault(job) or _expiry_fault(job, now)


def _debounce_fault(job: Mapping[str, Any]) -> str | None:
    if "debounce" not in job:
        return "`debounce_max` needs `debounce`" if "debounce_max" in job else None
    if "unique" not in job:
        return "`debounce` needs a `unique` key, which says what counts as the same job"
    if "unique_for" in job:
        return "give `debounce` or `unique_for`, not both: `unique_for` would drop later updates"
    if "debounce_max" in job and job["debounce_max"] < job["debounce"]:
        return "`debounce_max` must be at least as long as `debounce`"
    if "delay" in job or "run_at" in job:
        return "`debounce` decides when the job starts, so it takes no `delay` or `run_at`"
    return None


def _expiry_fault(job: Mapping[str, Any], now: datetime) -> str | None:
    expires_in, expires_at = job.get("expires_in"), job.get("expires_at")
    if expires_in is not None and expires_at is not None:
        return "give `expires_in` or `expires_at`, not both"
    if expires_in == timedelta(0):
        return "`expires_in` must be longer than zero"
    for name in job.keys() & {"debounce", "delay", "run_at"}:
        wait = job[name] - now if name == "run_at" else job[name]
        # A job that has passed must also pass when an outbox delivers it later, so `expires_at` never meets the clock.
        is_past_time = name == "run_at" and expires_at is not None and expires_at <= job[name]
        if is_past_time or (expires_in is not None and expires_in <= wait):
            return f"the job would expire before its `{name}` lets it start"
    return None
