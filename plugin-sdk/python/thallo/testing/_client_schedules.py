"""The schedules of a fake client. It keeps them as they were set, and none of them ticks."""

from collections.abc import Mapping

from ..client import NotFound, Refused
from ..client._new_job import full_name
from ..client._records import Json


class FakeSchedules:
    """Each method gives a schedule as a node shows it."""

    def __init__(self) -> None:
        self._by_name: dict[str, Json] = {}

    def page(self, query: Mapping[str, str]) -> Json:
        names = sorted(name for name in self._by_name if name.startswith(query.get("prefix", "")))
        return {"schedules": [self._by_name[name] for name in names], "next": None}

    def find(self, name: str) -> Json:
        if name not in self._by_name:
            raise NotFound(f"there is no schedule {name}")
        return self._by_name[name]

    def put(self, name: str, given: Json) -> Json:
        job = given["job"]
        for field in job.keys() & {"id", "run_at", "expires_at"}:
            raise Refused(f"a schedule's job cannot have `{field}`")
        self._by_name[name] = {
            "name": name,
            "origin": "store",
            "active": True,
            "paused": self._by_name.get(name, {}).get("paused", False),
            "zone": "UTC",
            "overlap": "skip",
            "missed": "once",
            "task": full_name(job["task"]),
            "queue": job.get("queue", "default"),
            "skipped": 0,
            **given,
        }
        return self._by_name[name]

    def set_paused(self, name: str, paused: bool) -> Json:
        self.find(name)["paused"] = paused
        return self.find(name)

    def delete(self, name: str) -> Json:
        return self._by_name.pop(self.find(name)["name"])
