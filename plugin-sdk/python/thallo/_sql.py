"""Statements on the databases of the plugin's `sql` table."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from datetime import date, time
from decimal import Decimal
from typing import Any, TypeVar, cast
from uuid import UUID
from weakref import WeakValueDictionary

from . import _steps
from ._errors import Invalid
from ._host import call, call_async, interface, text, to_json

T = TypeVar("T")

_sql, _sql_once = interface("sql"), interface("sql_once")

# A lock for each event loop, which lasts only while a task holds it or waits for it.
_once_locks: WeakValueDictionary[object, Any] = WeakValueDictionary()
_has_turn = ContextVar("has_turn", default=False)


class _Statements:
    def query(self, statement: str, *parameters: object) -> list[dict[str, Any]]:
        """Runs a statement, and gives its rows. Placeholders are the database's own: `$1` or `?`."""
        return _rows(self._send("query", *_statement(statement, parameters)))

    def execute(self, statement: str, *parameters: object) -> int:
        """Runs a statement, and gives how many rows changed."""
        return int(self._send("execute", *_statement(statement, parameters)))

    async def query_async(self, statement: str, *parameters: object) -> list[dict[str, Any]]:
        """`query`, while other tasks go on."""
        return _rows(await self._send_async("query", *_statement(statement, parameters)))

    async def execute_async(self, statement: str, *parameters: object) -> int:
        """`execute`, while other tasks go on."""
        return int(await self._send_async("execute", *_statement(statement, parameters)))

    def _send(self, function: str, *arguments: object) -> Any:
        raise NotImplementedError

    async def _send_async(self, function: str, *arguments: object) -> Any:
        raise NotImplementedError


class Transaction(_Statements):
    """Statements that commit together."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def _send(self, function: str, *arguments: object) -> Any:
        return call(getattr(self._open_handle(), function), *arguments)

    async def _send_async(self, function: str, *arguments: object) -> Any:
        return await call_async(f"{function}_in", self._open_handle(), *arguments)

    def _open_handle(self) -> Any:
        if self._handle is None:
            raise Invalid("the transaction has ended with its `with` block or its step")
        return self._handle


class Database(_Statements):
    """A database. Outside a transaction, each statement commits on its own."""

    def __init__(self, name: str) -> None:
        self._name = text(name, "a database's name")

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commits at the end of the `with` block, or rolls back if that raises."""
        with _lending(handle := self._send("begin")) as transaction:
            yield transaction
            call(handle.commit)

    @asynccontextmanager
    async def transaction_async(self) -> AsyncIterator[Transaction]:
        """`transaction`, for `async with`."""
        with _lending(handle := await self._send_async("begin")) as transaction:
            yield transaction
            await call_async("commit", handle)

    def once(self, name: str, work: Callable[[Transaction], T]) -> T:
        """A step whose statements commit together with its result, so they take effect once. It needs PostgreSQL.

        Later attempts get that result, as JSON, and skip `work`. If `work` raises, its statements roll back.
        """
        begun = self._begin_once(name)
        if isinstance(begun, _sql_once.Begun_Saved):
            return cast("T", _steps.decode(name, begun.value))
        with _lending(begun.value) as transaction:
            result = _steps.do_work(name, lambda: work(transaction), async_form="ctx.sql(..).once_async")
            call(_sql_once.commit, begun.value, result)
        return cast("T", _steps.decode(name, result))

    async def once_async(self, name: str, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """`once`, for work that is awaited. Other tasks go on meanwhile, but a job's `once_async` calls take turns."""
        async with _turn_for_once():
            begun = self._begin_once(name)
            if isinstance(begun, _sql_once.Begun_Saved):
                return cast("T", _steps.decode(name, begun.value))
            with _lending(begun.value) as transaction:
                result = await _steps.do_work_async(name, lambda: work(transaction))
                call(_sql_once.commit, begun.value, result)
        return cast("T", _steps.decode(name, result))

    def _begin_once(self, name: str) -> Any:
        return call(_sql_once.begin, self._name, text(name, "a step's name"))

    def _send(self, function: str, *arguments: object) -> Any:
        return call(getattr(_sql, function), self._name, *arguments)

    async def _send_async(self, function: str, *arguments: object) -> Any:
        return await call_async(function, self._name, *arguments)


@contextmanager
def _lending(handle: Any) -> Iterator[Transaction]:
    """Lets the handler use the node's transaction during a block. Then it rolls back, unless it was committed."""
    with handle:
        transaction = Transaction(handle)
        try:
            yield transaction
        finally:
            transaction._handle = None


@asynccontextmanager
async def _turn_for_once() -> AsyncIterator[None]:
    """The begin of a `once` blocks the loop. So it must not need a connection that another task's `once` holds."""
    if _has_turn.get():
        yield
        return
    # Only a plugin that awaits something loads asyncio.
    import asyncio

    async with _once_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        outer = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(outer)


def _statement(statement: str, parameters: tuple[object, ...]) -> tuple[str, list[Any]]:
    return text(statement, "a statement"), [_parameter(value) for value in parameters]


def _rows(found: Any) -> list[dict[str, Any]]:
    return [dict(zip(found.columns, map(_cell, row), strict=True)) for row in found.rows]


def _parameter(value: object) -> Any:
    match value:
        case None:
            return _sql.Value_Null()
        case bool():
            return _sql.Value_Boolean(value)
        case int() if -(2**63) <= value < 2**63:
            return _sql.Value_Integer(value)
        case float():
            return _sql.Value_Real(value)
        case bytes() | bytearray():
            return _sql.Value_Bytes(bytes(value))
        case str():
            return _sql.Value_Text(text(value, "a parameter"))
        case int() | Decimal() | UUID():
            return _sql.Value_Text(str(value))
        case date() | time():
            return _sql.Value_Text(value.isoformat())
        case _:
            return _sql.Value_Json(to_json(value, "a parameter").decode())


def _cell(cell: Any) -> Any:
    return json.loads(cell.value) if isinstance(cell, _sql.Value_Json) else getattr(cell, "value", None)
