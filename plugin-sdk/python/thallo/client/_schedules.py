"""The operations on schedules."""

from typing import Any, Literal

import httpx

from .. import _json
from ._errors import NotFound, Refused, ThalloError
from ._new_job import NewJob, printable_key
from ._operations import Receipt, to_query
from ._records import Missed, Overlap, Schedule, read_schedule
from ._requests import Backoff, Operation, Request, exchange, path_segment, send_once
from ._settings import Settings


def page(settings: Settings, prefix: str | None, cursor: str | None) -> Operation[tuple[list[Schedule], str | None]]:
    def read(response: httpx.Response) -> tuple[list[Schedule], str | None]:
        answer = response.json()
        return [read_schedule(shown) for shown in answer["schedules"]], answer.get("next")

    return exchange(settings, Request("GET", "/v1/schedules", to_query({"prefix": prefix, "cursor": cursor})), read)


def get(settings: Settings, name: str) -> Operation[Schedule]:
    return exchange(settings, Request("GET", _path(name)), _read)


def put(
    settings: Settings,
    name: str,
    cron: str,
    job: NewJob[Any],
    zone: str | None,
    overlap: Overlap | None,
    missed: Missed | None,
) -> Operation[Schedule]:
    """The node checks the values. Setting a schedule twice changes nothing, so a resend is safe."""
    if not isinstance(job, NewJob):
        raise Refused(f"a schedule takes its job as a NewJob(task, payload), not a {type(job).__name__}")
    given = {"cron": cron, "zone": zone, "overlap": overlap, "missed": missed}
    fields = {key: _json.check_text(it, f"`{key}`", Refused) for key, it in given.items() if it is not None}
    members = [b"%b:%b" % (_json.encode(key), _json.encode(value)) for key, value in fields.items()]
    body = b"{%b}" % b",".join([*members, b'"job":' + job.to_json()])
    request = Request("PUT", _path(name), body=body, headers={"content-type": "application/json"})
    return exchange(settings, request, _read)


def change(settings: Settings, name: str, action: Literal["pause", "resume"]) -> Operation[Schedule]:
    return exchange(settings, Request("POST", f"{_path(name)}/{action}"), _read)


def delete(settings: Settings, name: str) -> Operation[None]:
    backoff = Backoff(settings.retry_for)
    try:
        yield from exchange(settings, Request("DELETE", _path(name)), _read, backoff)
    except NotFound:
        # After a lost reply, it was the earlier try that removed the schedule.
        if not backoff.may_have_acted:
            raise


def run(settings: Settings, name: str) -> Operation[Receipt]:
    """Each request makes a job, so it is sent again only if the last one cannot have reached a node."""
    request, backoff = Request("POST", f"{_path(name)}/run"), Backoff(settings.retry_for)
    while True:
        try:
            return (yield from send_once(settings, request, lambda response: Receipt(response.json()["id"])))
        except ThalloError as error:
            if error.may_have_acted:
                raise
            failure = error
        yield from backoff.after(failure)


def _path(name: str) -> str:
    return "/v1/schedules/" + path_segment(printable_key(name, "the schedule's name"))


def _read(response: httpx.Response) -> Schedule:
    return read_schedule(response.json())
