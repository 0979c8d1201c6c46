"""The tenants of a fake client: the limits and pauses that it was given, and the counts of its jobs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from ..client._records import Json, read_period

_DEFAULT_LIMIT = 50


class FakeTenants:
    """Each dictionary is keyed by a queue and a tenant."""

    def __init__(self) -> None:
        self._limits: dict[tuple[str, str], Json] = {}
        # `None` is for a pause that lasts until it is resumed.
        self._paused_until: dict[tuple[str, str], datetime | None] = {}

    def change(self, queue: str, tenant: str, action: str, body: Json) -> Json:
        key = queue, tenant
        if action == "limit":
            kept = {} if body.pop("reset") else self._limits.get(key, {})
            self._limits[key] = kept | body
        elif action == "pause":
            period = read_period(body, "for")
            self._paused_until[key] = None if period is None else datetime.now(UTC) + period
        else:
            self._paused_until.pop(key, None)
        return {"done": f"tenant {tenant} of queue {queue} is changed"}

    def show(self, unfinished_jobs: Iterable[Json], query: Mapping[str, str]) -> Json:
        """As on a node, a tenant is listed while it has jobs, limits or a pause."""
        jobs: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for job in unfinished_jobs:
            if "tenant" in job:
                jobs[job["queue"], job["tenant"]].append(job)
        shown = [self._status(key, jobs[key]) for key in {*jobs, *self._limits, *self._paused_until}]
        shown = [it for it in shown if it["backlog"] or it["overridden"] or it["paused"]]
        shown = [it for it in shown if all(it[name] == query[name] for name in query.keys() & {"queue", "tenant"})]
        shown.sort(key=lambda it: (-it["backlog"], it["queue"], it["tenant"]))
        return {"tenants": shown[: int(query.get("limit", _DEFAULT_LIMIT))]}

    def _status(self, key: tuple[str, str], jobs: list[Json]) -> Json:
        ready = [job for job in jobs if job["state"] == "ready"]
        until = self._paused_until.get(key)
        is_paused = key in self._paused_until and (until is None or until > datetime.now(UTC))
        return {
            "queue": key[0],
            "tenant": key[1],
            "backlog": len(jobs),
            "ready": len(ready),
            "running": 0,
            "waiting_since": ready[0]["enqueued_at"] if ready else None,
            "weight": 1,
            **self._limits.get(key, {}),
            "overridden": bool(self._limits.get(key)),
            "paused": is_paused,
            "paused_until": until.isoformat() if until and is_paused else None,
        }
