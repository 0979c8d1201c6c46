"""Stands for the modules that componentize-py generates from the WIT, so that the real SDK runs on top."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, make_dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from .. import _sql
from .._errors import Invalid
from .._follow_ups import Ends
from .._job import Job
from . import _redirects
from ._effects import PendingFollowUps, PendingState, Steps, to_millis
from ._records import Report, Request
from ._rules import quoted
from ._servers import Grants, Servers, SqlReply, Transaction, denied
from ._waits import End
from ._workflow import PendingChildren, PendingSignals

_LEVELS = ("error", "warn", "info", "debug", "trace")


def _variant(name: str, *cases: str) -> dict[str, type]:
    """The classes of a WIT variant. Each case has a `value`."""
    return {f"{name}_{case}": make_dataclass(f"{name}_{case}", [("value", object, None)]) for case in cases}


class _Err(Exception):
    """The SDK looks for this. The fake host never raises it, but the SDK's own errors, which keep their tracebacks."""


_REQUEST = make_dataclass("Request", ["method", "url", "headers", "body", "timeout_ms"])
_VALUES = _variant("Value", "Null", "Boolean", "Integer", "Real", "Text", "Bytes", "Json")
_ITEMS = _variant("Item", "Single", "Array")
_RECEPTIONS = _variant("Reception", "Value", "TimedOut", "MustWait")
_BEGUN = _variant("Begun", "Saved", "Open")
_CHILD = make_dataclass("Child", ["job", "payload"])
_EndState = Enum("_EndState", ["SUCCEEDED", "DEAD", "CANCELLED", "DUPLICATE"])


@dataclass
class Effects:
    """The parts of one attempt that keep what its handler asks for."""

    state: PendingState
    steps: Steps
    follow_ups: PendingFollowUps
    signals: PendingSignals
    children: PendingChildren


def modules(
    report: Report,
    grants: Grants,
    servers: Servers,
    effects: Effects,
    parent: str | None,
    awaited: Ends | None,
) -> dict[str, object]:
    """Each module by its name, for one attempt."""
    state, steps, follow_ups = effects.state, effects.steps, effects.follow_ups
    now_ms = to_millis(report.started_at)
    calls = _Calls(servers)

    def variable(name: str) -> str:
        if name not in grants.env:
            raise denied(f"the variable {quoted(name)}", "env")
        return grants.env[name]

    def sign(secret: str, algorithm: str, data: bytes) -> bytes:
        if secret not in grants.secrets:
            raise denied(f"the secret {quoted(secret)}", "secret")
        return grants.secrets[secret].sign(algorithm, data)

    interfaces = {
        "calls": calls,
        "children": _children_module(effects.children),
        "clock": SimpleNamespace(now_ms=lambda: now_ms),
        "env": SimpleNamespace(get=variable),
        "follow_ups": SimpleNamespace(
            enqueue=follow_ups.enqueue, then=follow_ups.then, parent=lambda: parent, awaited=lambda: awaited
        ),
        "http": SimpleNamespace(Request=_REQUEST, send=calls.http),
        "instance": SimpleNamespace(retire=lambda: None),
        "job": SimpleNamespace(current=lambda: report.job),
        "log": SimpleNamespace(Level=_LEVELS.__getitem__, write=lambda *line: report.log.append(line)),
        "progress": SimpleNamespace(report=lambda *counts: report.progress.append(counts)),
        "redis": SimpleNamespace(**_ITEMS, command=calls.redis),
        "secrets": SimpleNamespace(hmac=sign),
        "signals": _signals_module(effects.signals),
        "sql": SimpleNamespace(**_VALUES, query=calls.query, execute=calls.execute, begin=calls.begin),
        "sql_once": _sql_once_module(servers, steps),
        "state": state,
        "steps": steps,
        "tenant": SimpleNamespace(current=lambda: report.job.tenant),
        "workflow": steps,
    }
    return _by_module(interfaces) | {"componentize_py_types": SimpleNamespace(Err=_Err)}


def batch_modules(
    jobs: list[tuple[Job, bytes]], follow_ups: list[PendingFollowUps], parent: str | None
) -> dict[str, object]:
    """The modules that differ for a batch handler. `jobs` has each one's payload, and `parent` is the first one's."""
    items = [SimpleNamespace(job=job, payload=payload) for job, payload in jobs]
    no_state, no_steps = _refusing("use state"), _refusing("use steps or waits")
    interfaces: dict[str, object] = {
        "batch": SimpleNamespace(items=lambda: items, enqueue=lambda index, *job: follow_ups[index].enqueue(*job)),
        "children": SimpleNamespace(Child=_CHILD, call=no_steps, results=_refusing("read results")),
        "follow_ups": SimpleNamespace(
            enqueue=_refusing("enqueue through its context: use the `enqueue` of an item"),
            then=_refusing("call `then`"),
            parent=lambda: parent,
            awaited=lambda: None,
        ),
        "signals": SimpleNamespace(receive=no_steps, send=_refusing("send a signal")),
        "sql_once": SimpleNamespace(begin=no_steps),
        "state": SimpleNamespace(get=no_state, set=no_state, delete=no_state),
        "workflow": SimpleNamespace(begin_step=no_steps, wait=no_steps),
    }
    return _by_module(interfaces)


def _signals_module(signals: PendingSignals) -> object:
    def receive(name: str, timeout_ms: int | None) -> object:
        if (reception := signals.receive(name, timeout_ms)) is None:
            return _RECEPTIONS["Reception_MustWait"]()
        return _RECEPTIONS["Reception_TimedOut" if reception.value is None else "Reception_Value"](reception.value)

    return SimpleNamespace(**_RECEPTIONS, receive=receive, send=signals.send)


def _children_module(children: PendingChildren) -> object:
    def ended(ends: list[End]) -> list[object]:
        return [SimpleNamespace(id=end.id, state=_EndState[end.state.upper()], value=end.value) for end in ends]

    def call(name: str, jobs: list[Any]) -> list[object] | None:
        ends = children.call(name, jobs)
        return None if ends is None else ended(ends)

    return SimpleNamespace(Child=_CHILD, call=call, results=lambda start: ended(children.results(start)))


def _sql_once_module(servers: Servers, steps: Steps) -> object:
    """A step around a transaction. The test's database stands for PostgreSQL, whatever it is."""
    names: dict[_TransactionHandle, str] = {}

    def begin(database: str, name: str) -> object:
        servers.check_database(database)
        if (saved := steps.begin_step(name)) is not None:
            return _BEGUN["Begun_Saved"](saved)
        names[handle := _TransactionHandle(servers.begin(database))] = name
        return _BEGUN["Begun_Open"](handle)

    def commit(handle: _TransactionHandle, value: bytes) -> None:
        steps.save_after(names[handle], value, handle.commit)

    return SimpleNamespace(**_BEGUN, begin=begin, commit=commit)


def _by_module(interfaces: dict[str, object]) -> dict[str, object]:
    return {f"wit_world.imports.{name}": interface for name, interface in interfaces.items()}


def _refusing(effect: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Invalid(f"a batch handler cannot {effect}")

    return refuse


class _TransactionHandle:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transaction.roll_back()

    def query(self, statement: str, parameters: list[Any]) -> object:
        return _rows(self._transaction.run(statement, _plain(parameters)))

    def execute(self, statement: str, parameters: list[Any]) -> int:
        return self._transaction.run(statement, _plain(parameters)).changed

    def commit(self) -> None:
        self._transaction.commit()


class _Calls:
    """The calls that reach a server, under the names that the interface `calls` has for them."""

    query_in = staticmethod(_TransactionHandle.query)
    execute_in = staticmethod(_TransactionHandle.execute)
    commit = staticmethod(_TransactionHandle.commit)

    def __init__(self, servers: Servers) -> None:
        self._servers = servers

    async def start_and_finish(self, function: str, *arguments: object) -> object:
        # Other tasks get a turn, as they do while a real server works.
        await asyncio.sleep(0)
        call: Callable[..., object] = getattr(self, function)
        return call(*arguments)

    def http(self, request: Any) -> object:
        first = Request(request.method.upper(), request.url, dict(request.headers), request.body)
        url, reply = _redirects.send(self._servers, first)
        return SimpleNamespace(status=reply.status, headers=reply.headers.items(), body=reply.body, url=url)

    def query(self, database: str, statement: str, parameters: list[Any]) -> object:
        return _rows(self._servers.sql(database, statement, _plain(parameters)))

    def execute(self, database: str, statement: str, parameters: list[Any]) -> int:
        return self._servers.sql(database, statement, _plain(parameters)).changed

    def begin(self, database: str) -> _TransactionHandle:
        return _TransactionHandle(self._servers.begin(database))

    def redis(self, server: str, words: list[bytes]) -> list[object]:
        return list(_flatten(self._servers.redis(server, words)))


def _plain(parameters: list[Any]) -> list[Any]:
    return [_sql._cell(parameter) for parameter in parameters]


def _rows(reply: SqlReply) -> object:
    """A cell is converted as a parameter is, so a date or a `Decimal` reaches the handler as text, as on a node."""
    return SimpleNamespace(columns=reply.columns, rows=[list(map(_sql._parameter, row)) for row in reply.rows])


def _flatten(reply: object) -> Iterator[object]:
    if isinstance(reply, list):
        yield _ITEMS["Item_Array"](len(reply))
        for element in reply:
            yield from _flatten(element)
    else:
        yield _ITEMS["Item_Single"](reply)
