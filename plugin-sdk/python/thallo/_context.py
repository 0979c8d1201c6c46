"""What a handler can ask of its node."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar, Unpack, cast, overload

from . import _children, _signals, _steps
from ._children import Child, Ended
from ._errors import Duration, Invalid, Snooze
from ._follow_ups import ChildOptions, Ends, Options, ThenOptions, follow_up
from ._host import call, interface, millis, text, unsigned
from ._http import Http
from ._job import Job, read_job
from ._redis import Redis
from ._sql import Database
from ._state import State
from ._typed_task import P, PayloadOf, Task

T = TypeVar("T")

_clock, _env, _follow_ups, _job, _progress = map(interface, ["clock", "env", "follow_ups", "job", "progress"])
_secrets, _tenant = interface("secrets"), interface("tenant")
_1970 = datetime(1970, 1, 1, tzinfo=UTC)


class Context:
    """A handler's link to its job and its node."""

    @cached_property
    def job(self) -> Job:
        """The job that is running. In a batch handler it is the batch's first job."""
        return read_job(_job.current(), _tenant.current())

    @property
    def parent(self) -> str | None:
        """The id of the job that enqueued this one."""
        return cast("str | None", _follow_ups.parent())

    @property
    def awaited(self) -> Ends | None:
        """In a job that `then` made, how the follow-ups ended."""
        ends = call(_follow_ups.awaited)
        return None if ends is None else Ends(**vars(ends))

    @property
    def state(self) -> State:
        """The plugin's keys and values."""
        return State()

    @property
    def http(self) -> Http:
        """Makes HTTP requests."""
        return Http()

    def sql(self, name: str) -> Database:
        """The database with this name in the plugin's `sql` table."""
        return Database(name)

    def redis(self, name: str) -> Redis:
        """The server with this name in the plugin's `redis` table."""
        return Redis(name)

    def env(self, name: str) -> str:
        """A value of the plugin's `env` table, or the placeholder of one of its `secrets`.

        The node replaces a placeholder in the headers and the query of a request to that secret's origins.
        """
        return str(call(_env.get, text(name, "a variable's name")))

    def hmac(self, secret: str, algorithm: str, data: bytes | bytearray | memoryview | str) -> bytes:
        """Signs `data` with the secret of that name. Text is signed as UTF-8.

        `algorithm` is `sha1`, `sha256`, `sha384` or `sha512`.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            data = text(data, "data to sign that is not bytes").encode()
        return bytes(call(_secrets.hmac, text(secret, "a secret's name"), text(algorithm, "an algorithm"), bytes(data)))

    def progress(self, done: int, total: int) -> None:
        """Tells operators that `done` of `total` units of work are finished."""
        _progress.report(unsigned(done), unsigned(total))

    def now(self) -> datetime:
        """The time by the store's clock, in UTC."""
        return _1970 + timedelta(milliseconds=_clock.now_ms())

    def enqueue(self, task: str, payload: object = b"", **options: Unpack[Options]) -> str:
        """Adds a job that is stored when this one succeeds, and gives its id. `.task` is this plugin's."""
        return self._follow_up(_follow_ups.enqueue, task, payload, options)

    def then(self, task: str, payload: object = b"", *, results: bool = False, **options: Unpack[ThenOptions]) -> str:
        """Adds the one job that runs once all of this job's follow-ups have ended, and gives its id.

        With `results`, that job can read what each of them returned, from `ctx.results()`.
        """
        return self._follow_up(_follow_ups.then, task, payload, {**options, "results": results or None})

    @overload
    def results(self) -> Iterator[Ended[Any]]: ...
    @overload
    def results(self, *, model: type[T]) -> Iterator[Ended[T]]: ...
    def results(self, *, model: object = None) -> Iterator[Ended[Any]]:
        """In a job that `then(results=True)` made, each follow-up in the order of their ends, a page at a time."""
        return _children.results(model)

    def step(self, name: str, work: Callable[[], T]) -> T:
        """Runs `work` and saves its result at once, as JSON. Later attempts get that result, and skip `work`."""
        return cast("T", _steps.run(name, work))

    async def step_async(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """`step`, for work that is awaited."""
        return cast("T", await _steps.run_async(name, work))

    def wait(self, name: str, duration: Duration) -> None:
        """Snoozes the job until `duration` has passed since it first came here. It is a step, named `name`."""
        if left := _steps.wait(name, millis(duration)):
            raise Snooze(timedelta(milliseconds=left))

    def wait_until(self, time: datetime) -> None:
        """Snoozes the job unless `time` has come."""
        if time.utcoffset() is None:
            raise Invalid("the time to wait until needs a time zone")
        if (left := time - self.now()) > timedelta(0):
            raise Snooze(left)

    @overload
    def signal(self, name: str, timeout: Duration | None = None) -> Any: ...
    @overload
    def signal(self, name: str, timeout: None = None, *, model: type[T]) -> T: ...
    @overload
    def signal(self, name: str, timeout: Duration | None, *, model: type[T]) -> T | None: ...
    def signal(self, name: str, timeout: Duration | None = None, *, model: object = None) -> Any:
        """The next value that is sent to this job under `name`, or `None` once `timeout` has passed.

        Until then it raises `Waiting`, and the job runs again later. The value is JSON, or the pydantic `model`.
        """
        return _signals.receive(name, timeout, model)

    def send_signal(self, id: str, name: str, value: object = True) -> None:
        """Sends a value to the job `id` when this one succeeds. This attempt cannot wait afterwards."""
        _signals.send(id, name, value)

    @overload
    def call(self, name: str, task: Task[None, T], **options: Unpack[ChildOptions]) -> T: ...
    @overload
    def call(self, name: str, task: Task[P, T], payload: PayloadOf[P], **options: Unpack[ChildOptions]) -> T: ...
    @overload
    def call(
        self, name: str, task: str, payload: object = ..., *, model: type[T], **options: Unpack[ChildOptions]
    ) -> T: ...
    @overload
    def call(self, name: str, task: str, payload: object = ..., **options: Unpack[ChildOptions]) -> Any: ...
    def call(self, name: str, task: Any, payload: object = b"", **options: Any) -> Any:
        """A step that starts a child once, and gives its result. It raises `ChildError` if the child did not succeed.

        Until the child has ended it raises `Waiting`, and the job runs again later. The result is JSON, the pydantic
        `model`, or bytes if it is not JSON.
        """
        return self.call_all(name, [Child(task, payload, **options)])[0].result

    def call_all(self, name: str, children: Iterable[Child[T]]) -> list[Ended[T]]:
        """`call`, for children that run side by side. It gives how each has ended, in their order."""
        return _children.call_all(self.job, name, children)

    def _follow_up(self, add: Callable[..., str], task: str, payload: object, options: Mapping[str, Any]) -> str:
        return str(_steps.call_effect(add, *follow_up(self.job, task, payload, options)))
