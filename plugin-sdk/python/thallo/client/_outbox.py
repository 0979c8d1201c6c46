"""Writes a job into an outbox table, through the caller's own connection. It never commits.

A connection is known by the modules of its classes, so that no database library is imported for another's sake.
"""

import inspect
import re
import sys
from contextlib import closing
from importlib import import_module
from typing import Any

from ._errors import Refused
from ._new_job import NewJob, full_name
from ._operations import Receipt
from ._trace import current_span, trace_headers

DEFAULT_TABLE = "thallo_outbox"

# The name is not quoted, as it is not in `thallo outbox schema` or by the feeder. So it follows their rule.
_TABLE = re.compile(r"([A-Za-z_]\w{0,49}\.)?[A-Za-z_]\w{0,49}", re.ASCII)


class OutboxRow:
    def __init__(self, job: NewJob[Any], table: str) -> None:
        if not isinstance(table, str) or not _TABLE.fullmatch(table):
            raise Refused(f"{table!r} is not `table` or `schema.table`, each of up to 50 letters, digits and `_`")
        self.job, self.table = job.with_id().with_trace(trace_headers(current_span())), table
        # With the queue in its own column, the database need not parse the job to route it.
        self._values = (job.queue, self.job.to_json().decode())
        self.receipt = Receipt(
            str(self.job.id),
            None,
            job.decode,
            may_be_absorbed=job.unique is not None,
            unconfirmed_task=None if job.id is None else full_name(job.task),
        )

    def insert(self, connection: Any) -> None:
        _check(connection, is_async=False)
        if _is_cursor_source(connection):
            with closing(connection.cursor()) as cursor:
                cursor.execute(*self._arguments(connection))
        else:
            connection.execute(*self._arguments(connection))

    async def insert_async(self, connection: Any) -> None:
        _check(connection, is_async=True)
        if _is_cursor_source(connection):
            async with connection.cursor() as cursor:
                await cursor.execute(*self._arguments(connection))
        else:
            await connection.execute(*self._arguments(connection))

    def _arguments(self, connection: object) -> tuple[object, ...]:
        """What this library's `execute` takes."""
        insert, packages = f"INSERT INTO {self.table} (queue, job) VALUES", _packages(connection)
        if "sqlalchemy" in packages:
            statement = import_module("sqlalchemy").text(f"{insert} (:queue, :job)")
            return statement, dict(zip(("queue", "job"), self._values, strict=True))
        if "asyncpg" in packages:
            return f"{insert} ($1, $2)", *self._values
        # Django takes `%s` for every database, though its cursor for SQLite derives from that of sqlite3.
        styles = {getattr(sys.modules.get(package), "paramstyle", None) for package in packages}
        marks = "(?, ?)" if "qmark" in styles and "django" not in packages else "(%s, %s)"
        return f"{insert} {marks}", self._values


def _check(connection: Any, *, is_async: bool) -> None:
    """An async `execute` that nobody awaits would write nothing, and say nothing."""
    name, packages = type(connection).__name__, _packages(connection)
    has_methods = hasattr(connection, "execute") or (hasattr(connection, "cursor") and "sqlalchemy" not in packages)
    # A pool would run the statement on a connection of its own, outside the caller's transaction.
    if not has_methods or hasattr(connection, "acquire"):
        raise TypeError(f"enqueue_in takes the connection, session or cursor that has your transaction, not a {name}")
    methods = [getattr(connection, method, None) for method in ("execute", "commit")]
    # A connection from asyncpg's pool has plain methods that return coroutines.
    if ("asyncpg" in packages or any(map(inspect.iscoroutinefunction, methods))) != is_async:
        kind, client = ("blocks", "Client") if is_async else ("is async", "AsyncClient")
        raise TypeError(f"this {name} {kind}, so pass it to the enqueue_in of {client}")


def _is_cursor_source(connection: object) -> bool:
    """Whether it is a connection of the DB-API or of Django.

    The `cursor` of asyncpg is for reading rows, and that of a Django cursor is the cursor that it wraps.
    """
    return callable(getattr(connection, "cursor", None)) and not _packages(connection) & {"asyncpg", "sqlalchemy"}


def _packages(connection: object) -> set[str]:
    """`__class__` sees through the proxies that tracing libraries put around a connection."""
    return {base.__module__.partition(".")[0] for base in connection.__class__.__mro__}
