"""An application's tasks."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Concatenate, TypedDict, TypeVar, Unpack
from wsgiref.types import WSGIApplication

from .._follow_ups import Ends
from .._host import to_bytes
from .._job import Job
from ._asgi import AsgiApp
from ._attempt import Attempt, BlockingRunner, Task
from ._context import Context
from ._endpoint import Endpoint
from ._ids import new_id
from ._protocol import Delivery, full_name
from ._report import Report, to_report
from ._signature import Verifier
from ._wsgi import WsgiApp

Handler = TypeVar("Handler", bound=Callable[Concatenate[Context, ...], object])

# A payload of 4 MiB, which is a node's default limit, can grow sixfold as a JSON string.
_DEFAULT_MAX_BODY = 32 * 1024 * 1024


class JobFields(TypedDict, total=False):
    """What a test can tell a handler about its job."""

    id: str
    queue: str
    attempt: int
    max_attempts: int
    group: str
    tenant: str
    headers: Mapping[str, str]
    parent: str
    awaited: Ends


class Receiver:
    """Takes the jobs of the plugins whose `app` has this application's address and secret.

    `secret` may be a list, of which any one may sign. A request of more than `max_body` bytes is refused.
    """

    # The type is loose because Starlette declares `add_route` for functions of a Request, though it takes this too.
    asgi: Callable[..., Awaitable[Any]]
    """The receiver as an ASGI application. In FastAPI or Starlette: `app.add_route("/thallo", receiver.asgi)`."""
    wsgi: WSGIApplication
    """The receiver as a WSGI application."""

    def __init__(self, *, secret: str | Sequence[str], max_body: int = _DEFAULT_MAX_BODY) -> None:
        try:
            verifier = Verifier(secret)
        except (TypeError, ValueError) as error:
            # Debug pages and error trackers show the variables of each frame in a traceback.
            raise error.with_traceback(None) from None
        finally:
            del secret
        if not isinstance(max_body, int) or max_body < 1:
            raise ValueError(f"`max_body` must be a positive number of bytes, not {max_body!r}")
        self._endpoint = Endpoint(verifier, max_body)
        self.asgi, self.wsgi = AsgiApp(self._endpoint), WsgiApp(self._endpoint)

    def task(self, name: str) -> Callable[[Handler], Handler]:
        """Makes `handler(ctx)` or `handler(ctx, payload)` the task `name`, such as "billing.charge". It may be `async`.

        The payload is JSON unless its parameter is annotated `bytes`. So is the result, unless it is `bytes`.
        A payload that is annotated with a pydantic model is validated, and comes as that model.
        """
        if not isinstance(name, str):
            raise TypeError('a task needs its full name, as in `@receiver.task("billing.charge")`')
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name):
            raise ValueError(f"the task {name!r} is not `plugin.task`, made of letters, digits, `_` and `-`")

        def add(handler: Handler) -> Handler:
            if full_name(name) in self._endpoint.tasks:
                raise ValueError(f"two tasks are named {full_name(name)}")
            self._endpoint.tasks[full_name(name)] = Task(handler)
            return handler

        return add

    def run(self, task: str, payload: object = b"", **job: Unpack[JobFields]) -> Report:
        """For tests: runs one attempt at a job, with no server and no node. Its follow-ups are only reported."""
        return to_report(self._attempt(task, payload, job).run(BlockingRunner()))

    async def run_async(self, task: str, payload: object = b"", **job: Unpack[JobFields]) -> Report:
        """`run`, for a test that has an event loop."""
        return to_report(await self._attempt(task, payload, job).run_async())

    def _attempt(self, task: str, payload: object, fields: JobFields) -> Attempt:
        if unknown := sorted(fields.keys() - JobFields.__optional_keys__):
            raise TypeError(f"a test's job has no field `{unknown[0]}`")
        job = Job(
            id=fields.get("id", new_id()),
            task=task,
            queue=fields.get("queue", "default"),
            attempt=fields.get("attempt", 1),
            max_attempts=fields.get("max_attempts", 25),
            group=fields.get("group"),
            headers=fields.get("headers", {}),
            tenant=fields.get("tenant"),
        )
        delivery = Delivery(job, fields.get("parent"), fields.get("awaited"), to_bytes(payload, "the payload"))
        return self._endpoint.attempt(delivery)
