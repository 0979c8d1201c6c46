"""Sends a signal. Each has an Idempotency-Key, so it is safe to send again after a lost reply."""

import re

import httpx

from .. import _json
from ._errors import Refused
from ._new_job import Key, new_ulid, printable_key
from ._operations import job_path
from ._records import SignalReceipt
from ._requests import Operation, Request, exchange, path_segment
from ._settings import Settings

_VISIBLE_ASCII = re.compile(r"[!-~]+")


def send(settings: Settings, id: Key, name: str, value: object, key: Key | None) -> Operation[SignalReceipt]:
    def read(response: httpx.Response) -> SignalReceipt:
        answer = response.json()
        # A key of the client's own is a duplicate only of this same call, whose first reply was lost.
        return SignalReceipt(answer["id"], answer["name"], answer["duplicate"] and key is not None)

    segment = path_segment(printable_key(name, "the signal's name"))
    headers = {"content-type": "application/json", "idempotency-key": new_ulid() if key is None else _check_key(key)}
    request = Request("POST", f"{job_path(id)}/signals/{segment}", body=_encode(value), headers=headers)
    return exchange(settings, request, read)


def _check_key(key: Key) -> str:
    if not _VISIBLE_ASCII.fullmatch(text := printable_key(key, "`key`")):
        raise Refused("`key` must be made of visible ASCII characters, with no space")
    return text


def _encode(value: object) -> bytes:
    if value is None:
        raise Refused("a signal's value cannot be None, which a handler would take for a timeout")
    try:
        return _json.encode(value)
    except ValueError as error:
        raise Refused(f"the signal's value does not encode: {error}") from None
