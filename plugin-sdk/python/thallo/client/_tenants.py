"""The operations on tenants. Each change sets a value, so it is safe to send again after a lost reply."""

from .. import _json
from ._durations import Duration, to_period, to_text
from ._errors import Refused
from ._new_job import Key, printable_key
from ._operations import to_query
from ._records import Json, Tenant, read_tenant
from ._requests import Operation, Request, exchange, path_segment
from ._settings import Settings


def tenants(settings: Settings, queue: str | None, tenant: Key | None, limit: int | None) -> Operation[list[Tenant]]:
    request = Request("GET", "/v1/tenants", to_query({"queue": queue, "tenant": tenant, "limit": limit}))
    return exchange(settings, request, lambda response: [read_tenant(it) for it in response.json()["tenants"]])


def limit(
    settings: Settings,
    queue: str,
    tenant: Key,
    concurrency: int | None,
    rate: str | None,
    weight: int | None,
    reset: bool,
) -> Operation[str | None]:
    """The node checks the values."""
    given = {"concurrency": concurrency, "rate": rate, "weight": weight}
    limits = {name: value for name, value in given.items() if value is not None}
    if not limits and not reset:
        raise Refused("give a `concurrency`, a `rate`, a `weight` or `reset`")
    return _change(settings, queue, tenant, "limit", limits | {"reset": reset})


def pause(settings: Settings, queue: str, tenant: Key, duration: Duration | None) -> Operation[str | None]:
    body = {} if duration is None else {"for": to_text(to_period(duration, "`duration`"))}
    return _change(settings, queue, tenant, "pause", body)


def resume(settings: Settings, queue: str, tenant: Key) -> Operation[str | None]:
    return _change(settings, queue, tenant, "resume", {})


def _change(settings: Settings, queue: str, tenant: Key, action: str, body: Json) -> Operation[str | None]:
    """Gives the node's warning, if it has one."""
    queue, tenant = path_segment(printable_key(queue, "the queue")), path_segment(printable_key(tenant, "the tenant"))
    try:
        encoded = _json.encode(body)
    except ValueError as error:
        raise Refused(f"the limits do not encode: {error}") from None
    path = f"/v1/queues/{queue}/tenants/{tenant}/{action}"
    request = Request("POST", path, body=encoded, headers={"content-type": "application/json"})
    return exchange(settings, request, lambda response: _read_warning(response.json()))


def _read_warning(answer: Json) -> str | None:
    if "done" not in answer:
        raise ValueError("it does not confirm the change")
    return answer.get("warning")
