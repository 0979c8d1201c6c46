"""One request to a node: how its answer is judged, and when it is sent again.

Nothing here does I/O. An operation is a generator that yields a `Request` to send or a `Pause` to wait. `Client` and
`AsyncClient` each drive these generators, and give them the response or the error of httpx.
"""

import math
import random
import ssl
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

import httpx

from ._errors import Conflict, NotFound, Refused, ThalloError, Unauthorized, Unavailable, UnexpectedAnswer, Unreachable
from ._settings import LONGEST_RETRY_SECONDS, Settings

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_ERRORS_BY_STATUS: dict[int, type[ThalloError]] = {
    400: Refused,
    401: Unauthorized,
    403: Unauthorized,
    404: NotFound,
    408: Unreachable,
    409: Conflict,
    413: Refused,
    503: Unavailable,
}
# A node gives these before it starts on a request. After any other failure of its own, it may have done a part.
_CODES_BEFORE_ACTING = ("not_ready", "busy")
_ERRORS_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    wait: float = 0
    """For how many seconds the node may be silent, on top of the client's timeout."""
    is_stream: bool = False
    """Whether the body of a successful response is left for the caller to read."""
    reads_conflict: bool = False
    """Whether a response with the status 409 is read as an answer, as a successful one is."""

    def waiting(self, seconds: float) -> "Request":
        """The same request for a job, which the node answers when the job ends or after `seconds`."""
        return replace(self, query={"wait": f"{math.ceil(seconds * 1000)}ms"}, wait=seconds)

    def build(self, pool: httpx.Client | httpx.AsyncClient, settings: Settings) -> httpx.Request:
        timeout = httpx.Timeout(settings.timeout, read=settings.timeout + self.wait)
        return pool.build_request(
            self.method, self.path, params=self.query, content=self.body, headers=self.headers, timeout=timeout
        )


@dataclass(frozen=True)
class Pause:
    seconds: float


Reply: TypeAlias = httpx.Response | httpx.RequestError
Operation: TypeAlias = Generator[Request | Pause, Any, T]


class Backoff:
    """The pauses between the tries of one request. They end `retry_for` seconds after its first failure."""

    def __init__(self, retry_for: float, deadline: float = float("inf")) -> None:
        self._retry_for = retry_for
        self._deadline = min(deadline, time.monotonic() + LONGEST_RETRY_SECONDS)
        self._pause = _FIRST_PAUSE_SECONDS
        self.may_have_acted = False

    def after(self, error: ThalloError) -> Operation[None]:
        """Waits until the next try, or raises `error` if there is to be none."""
        self.may_have_acted = error.may_have_acted = self.may_have_acted or error.may_have_acted
        now = time.monotonic()
        self._deadline = min(self._deadline, now + self._retry_for)
        if now >= self._deadline or not is_transient(error):
            raise error
        yield Pause(min(self._pause * random.uniform(0.5, 1), self._deadline - now))
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        # A process that was suspended can wake when the node has long forgotten the request.
        if time.monotonic() > self._deadline + LONGEST_RETRY_SECONDS / 2:
            raise error


def path_segment(name: str) -> str:
    # httpx would take the names `.` and `..` for steps within the path.
    return quote(name, safe="").replace(".", "%2E")


def exchange(
    settings: Settings, request: Request, read: Callable[[httpx.Response], T], backoff: Backoff | None = None
) -> Operation[T]:
    """Sends a request that is safe to repeat until a node answers it, and gives what `read` makes of the answer."""
    backoff = backoff or Backoff(settings.retry_for)
    while True:
        try:
            return (yield from send_once(settings, request, read))
        except ThalloError as error:
            failure = error
        yield from backoff.after(failure)


def send_once(settings: Settings, request: Request, read: Callable[[httpx.Response], T]) -> Operation[T]:
    reply: Reply = yield request
    if isinstance(reply, httpx.RequestError):
        raise _network_error(settings, reply) from reply
    if not (reply.is_success or (request.reads_conflict and reply.status_code == 409)):
        raise _status_error(settings, reply)
    with expecting_thallo(settings, reply):
        return read(reply)


@contextmanager
def expecting_thallo(settings: Settings, response: httpx.Response) -> Iterator[None]:
    """Turns a failure to read a successful response into an `UnexpectedAnswer`."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as cause:
        raise _unexpected(settings, response) from cause


def is_transient(error: ThalloError) -> bool:
    """Whether another try may succeed. A certificate that is not trusted stays so."""
    cause = error.__cause__
    while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return cause is None and isinstance(error, Unreachable | Unavailable)


def _network_error(settings: Settings, cause: httpx.RequestError) -> ThalloError:
    if isinstance(cause, httpx.TimeoutException):
        reason = f"it timed out after {settings.timeout:g} s ({type(cause).__name__})"
    else:
        reason = str(cause) or f"the connection broke ({type(cause).__name__})"
    error = Unreachable(f"no answer from the Thallo node at {settings.url}: {reason}")
    error.may_have_acted = not isinstance(cause, _ERRORS_BEFORE_SENDING)
    error.may_still_act = isinstance(cause, httpx.ReadTimeout)
    return error


def _status_error(settings: Settings, response: httpx.Response) -> ThalloError:
    status = response.status_code
    try:
        detail = response.json()["error"]
        code, message = str(detail["code"]), str(detail["message"])
    except (LookupError, RecursionError, TypeError, ValueError):
        return _proxy_error(settings, response)
    if status == 404 and "no such route" in message:
        return UnexpectedAnswer(f"{settings.url} is not the root of a node's API: {message}")
    if status == 401:
        sent = "refused the token" if settings.has_token else "needs a token"
        message = f"the node at {settings.url} {sent} (`token` or THALLO_TOKEN): {message}"
    error = _ERRORS_BY_STATUS.get(status, ThalloError)(message)
    error.code, error.may_have_acted = code, status >= 500 and code not in _CODES_BEFORE_ACTING
    return error


def _proxy_error(settings: Settings, response: httpx.Response) -> ThalloError:
    """For a status that comes without Thallo's JSON."""
    status = response.status_code
    if status == 413:
        return Refused(f"a proxy at {settings.url} refused the request as too large (413)")
    if status not in (408, 429, 502, 503, 504):
        return _unexpected(settings, response)
    error = Unreachable(f"a proxy at {settings.url} answered {status} {response.reason_phrase} in place of a node")
    error.may_have_acted, error.may_still_act = status >= 500, status == 504
    return error


def _unexpected(settings: Settings, response: httpx.Response) -> ThalloError:
    """It does not quote the body, since some servers echo the request's headers."""
    kind = response.headers.get("content-type", "no content type")
    hint = "; redirects are not followed, so use the node's own URL" if response.is_redirect else ""
    error = UnexpectedAnswer(
        f"the answer from {settings.url} is not Thallo's: {response.status_code} {response.reason_phrase}, {kind}{hint}"
    )
    error.may_have_acted = response.is_success or response.is_server_error
    return error
