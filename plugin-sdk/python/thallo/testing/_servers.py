"""The test's answers to HTTP, SQL and Redis calls, and the rules that a node applies on the way to them."""

import copy
import json as json_module
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from .._errors import Denied, Failed, HostError, Invalid
from ._records import Report, Request
from ._rules import quoted
from ._secrets import Secret, SecretsInRequest

T = TypeVar("T")

HttpFake = Callable[[Request], "HttpReply"]
SqlFake = Callable[[str, list[Any]], Iterable[Mapping[str, object]] | int]
RedisFake = Callable[[list[str | bytes]], object]

_TRACE_HEADERS = ("traceparent", "tracestate")
_NO_JSON: Any = object()
_SQL_COMMENTS = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_ROLLBACK_TO = re.compile(r"ROLLBACK\s+((WORK|TRANSACTION)\s+)?TO\b")
_SAVEPOINT = re.compile(r"(SAVEPOINT|RELEASE)\b")
_CONTROL = re.compile(r"(BEGIN|COMMIT|ROLLBACK|END|ABORT|XA|(START|PREPARE)\s+TRANSACTION)\b")
_REFUSED_COMMANDS = re.compile(
    rb"ASKING|AUTH|CLIENT|HELLO|MONITOR|P?SYNC|QUIT|READONLY|READWRITE|REPLCONF|RESET|SELECT|[PS]?(UN)?SUBSCRIBE"
)


class _TestCode(threading.local):
    is_running = False


test_code = _TestCode()
"""Whether this thread is in one of the test's own functions, which the sandbox leaves alone."""


class HttpReply:
    """What a fake server answers. `json` is the alternative to `body`, and sets the content type."""

    def __init__(
        self,
        status: int = 200,
        body: bytes | str = b"",
        *,
        json: object = _NO_JSON,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.status = status
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        self.body = body.encode() if isinstance(body, str) else body
        if json is not _NO_JSON:
            if body:
                raise TypeError("give a reply `body` or `json`, not both")
            self.body = json_module.dumps(json).encode()
            self.headers.setdefault("content-type", "application/json")


@dataclass
class Grants:
    """What a test has let its node's handlers reach."""

    enqueue: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: dict[str, Secret] = field(default_factory=dict)
    http: HttpFake | None = None
    sql: dict[str, SqlFake] = field(default_factory=dict)
    redis: dict[str, RedisFake] = field(default_factory=dict)
    tcp: set[tuple[str, int]] = field(default_factory=set)


def denied(what: str, *grants: str) -> Denied:
    return Denied(f"{what} is not granted: add it with " + " or ".join(f"`TestNode.{grant}`" for grant in grants))


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def trace_headers(headers: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """What a job with `headers` adds to a request or a follow-up that has the headers `own`."""
    if "traceparent" in map(str.lower, own):
        return {}
    return {name.lower(): value for name, value in headers.items() if name.lower() in _TRACE_HEADERS}


class Servers:
    """One attempt's calls."""

    def __init__(self, grants: Grants, report: Report) -> None:
        self._grants, self._report = grants, report
        self.open_transactions: list[Transaction] = []
        self.test_error: BaseException | None = None
        """What one of the test's functions raised, such as a failed assertion. It must not pass for a retry."""

    @property
    def secrets(self) -> Mapping[str, Secret]:
        return self._grants.secrets

    def http(self, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> HttpReply:
        server = self._grants.http
        if server is None:
            raise denied(f"HTTP to {origin_of(url)}", "http")
        joined: dict[str, str] = {}
        for name, value in ((name.lower(), value) for name, value in headers):
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        request = Request(method.upper(), url, joined | trace_headers(self._report.job.headers, joined), body)
        secrets = SecretsInRequest(self.secrets)
        request = secrets.fill_in(request)
        self._report.requests.append(request)
        reply: HttpReply = self._ask(lambda: _expect(server(request), "`http` must return an HttpReply", HttpReply))
        # The test may give the same reply again, so the headers are changed in a copy.
        reply = copy.copy(reply)
        reply.headers = {name: secrets.hide_in(value) for name, value in reply.headers.items()}
        return reply

    def redis(self, name: str, words: Sequence[bytes]) -> object:
        if name not in self._grants.redis:
            raise denied(f"the Redis {quoted(name)}", "redis")
        if not words:
            raise Invalid("the command is empty")
        if _REFUSED_COMMANDS.fullmatch(word := words[0].upper()):
            raise Invalid(f"{word.decode()} is refused, since jobs share their connections")
        command = [_text_or_bytes(word) for word in words]
        self._report.commands.append(command)
        return self._ask(lambda: _redis_reply(self._grants.redis[name](command)))

    def sql(self, name: str, statement: str, parameters: list[Any]) -> "SqlReply":
        """Runs a statement outside a transaction."""
        self.check_database(name)
        if _CONTROL.match(start := _start_of(statement)) or _SAVEPOINT.match(start):
            raise Invalid("each statement gets any connection; start a transaction with `begin`")
        return self.run_statement(name, statement, parameters)

    def begin(self, name: str) -> "Transaction":
        self.check_database(name)
        self._report.statements.append(("BEGIN", []))
        self.open_transactions.append(Transaction(self, name))
        return self.open_transactions[-1]

    def run_statement(self, name: str, statement: str, parameters: list[Any]) -> "SqlReply":
        self._report.statements.append((statement, parameters))
        return self._ask(lambda: _sql_reply(self._grants.sql[name](statement, parameters)))

    def end_transaction(self, transaction: "Transaction", word: str) -> None:
        if transaction in self.open_transactions:
            self.open_transactions.remove(transaction)
            self._report.statements.append((word, []))

    def check_database(self, name: str) -> None:
        if name not in self._grants.sql:
            raise denied(f"the database {quoted(name)}", "sql")

    def _ask(self, answer: Callable[[], T]) -> T:
        test_code.is_running = True
        try:
            return answer()
        except HostError:
            raise
        except BaseException as error:
            self.test_error = self.test_error or error
            raise
        finally:
            test_code.is_running = False


@dataclass
class SqlReply:
    columns: list[str]
    rows: list[list[object]]
    changed: int


class Transaction:
    """As on a node, it can only roll back once a statement has failed."""

    def __init__(self, servers: Servers, database: str) -> None:
        self._servers, self._database, self._has_failed = servers, database, False

    def run(self, statement: str, parameters: list[Any]) -> SqlReply:
        if not _ROLLBACK_TO.match(start := _start_of(statement)):
            if _CONTROL.match(start):
                raise Invalid("end a transaction with its `commit` or `rollback`")
            self._refuse_if_failed()
        self._has_failed = True
        reply = self._servers.run_statement(self._database, statement, parameters)
        self._has_failed = False
        return reply

    def commit(self) -> None:
        self._servers.end_transaction(self, "ROLLBACK" if self._has_failed else "COMMIT")
        self._refuse_if_failed()

    def roll_back(self) -> None:
        self._servers.end_transaction(self, "ROLLBACK")

    def _refuse_if_failed(self) -> None:
        if self._has_failed:
            raise Failed("an earlier statement of the transaction failed, so it can only roll back")


def _start_of(statement: str) -> str:
    return _SQL_COMMENTS.sub(" ", statement).lstrip("; \t\r\n").upper()


def _expect(value: object, rule: str, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"the function given to {rule}, not {type(value).__name__}")
    return value


def _sql_reply(answer: Any) -> SqlReply:
    if isinstance(answer, int):
        return SqlReply([], [], answer)
    rule = "`sql` must return a list of rows as dicts, or how many rows changed"
    if isinstance(answer, Mapping | str) or not isinstance(answer, Iterable):
        raise TypeError(f"the function given to {rule}, not {type(answer).__name__}")
    rows = [dict(_expect(row, rule, Mapping)) for row in answer]
    columns = list(rows[0]) if rows else []
    return SqlReply(columns, [[row[column] for column in columns] for row in rows], len(rows))


def _redis_reply(answer: object) -> object:
    if answer is None or isinstance(answer, bytes | int):
        return answer
    if isinstance(answer, list | tuple):
        return [_redis_reply(element) for element in answer]
    return _expect(answer, "`redis` must return None, an int, text, bytes or a list of those", str).encode()


def _text_or_bytes(word: bytes) -> str | bytes:
    try:
        return word.decode()
    except UnicodeDecodeError:
        return word
