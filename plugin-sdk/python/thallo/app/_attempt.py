"""Runs a handler once, and turns the way that it ends into an answer."""

import asyncio
import contextvars
import inspect
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

from .._errors import Fatal, Invalid, Retry, Snooze, Throttle, TooLarge
from .._handler import Signature, deciding_error, encode_result
from .._host import millis, printable
from ._context import Context, PendingEffects
from ._protocol import VERSION, Answer, Delivery, write_bytes
from ._traceback import explain

_MAX_ERROR = 16 * 1024
# What a handler can end with. The rest, such as KeyboardInterrupt and gevent's exits, is meant for the server.
_FAILURES = (Exception, Snooze, SystemExit, BaseExceptionGroup, asyncio.CancelledError)

_application_log = logging.getLogger("thallo.app")
# Long jobs would fill the loop's own few threads, which also resolve names for the whole application. This pool
# starts a thread only when none is idle, and the nodes' `concurrency` bounds how many jobs come at once.
_threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="thallo-task")


class Task:
    """A handler, and how to call it."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self.handler = handler
        self.signature = Signature(handler)


class BlockingRunner:
    """How a server that gives each request a thread runs a handler. A framework may know better ways."""

    def transaction(self) -> AbstractContextManager[object]:
        """Surrounds the handler, and sees whatever keeps the job from succeeding."""
        return nullcontext()

    def wait(self, result: Awaitable[object]) -> object:
        """Runs an async handler to its end."""
        return asyncio.run(awaited(result))


async def awaited(result: Awaitable[object]) -> object:
    return await result


class Attempt:
    """One delivery to a task, or to None if the application has no such task."""

    def __init__(self, delivery: Delivery, task: Task | None) -> None:
        self._delivery, self._task = delivery, task
        self._effects = PendingEffects()

    def run(self, runner: BlockingRunner) -> Answer:
        if self._task is None:
            return self._answer("unknown_task")
        try:
            with runner.transaction():
                result = self._call(self._task)
                encoded = encode_result(runner.wait(result) if inspect.isawaitable(result) else result)
        except _FAILURES as error:
            return self._failed(error)
        return self._succeeded(encoded)

    async def run_async(self) -> Answer:
        if self._task is None:
            return self._answer("unknown_task")
        try:
            if inspect.iscoroutinefunction(self._task.handler):
                result = self._call(self._task)
            else:
                loop, variables = asyncio.get_running_loop(), contextvars.copy_context()
                result, raised = await loop.run_in_executor(_threads, variables.run, self._try_call, self._task)
                if raised is not None:
                    return self._failed(raised)
            encoded = encode_result(await result if inspect.isawaitable(result) else result)
        except _FAILURES as error:
            if (
                isinstance(error, asyncio.CancelledError)
                and (request := asyncio.current_task())
                and request.cancelling()
            ):
                raise
            return self._failed(error)
        return self._succeeded(encoded)

    def _call(self, task: Task) -> object:
        return task.handler(Context(self._delivery, self._effects), *task.signature.arguments(self._delivery.payload))

    def _try_call(self, task: Task) -> tuple[object, BaseException | None]:
        """Gives the exception as a value, because a future that is given a StopIteration never completes."""
        try:
            return self._call(task), None
        except _FAILURES as error:
            return None, error

    def _succeeded(self, result: bytes) -> Answer:
        effects = self._effects
        return self._answer(
            "succeeded", **write_bytes("result", result), follow_ups=effects.follow_ups, then=effects.then
        )

    def _failed(self, error: BaseException) -> Answer:
        match error := deciding_error(error):
            case Throttle():
                return self._answer("throttle", after_ms=millis(error.delay))
            case Snooze():
                return self._answer("snooze", after_ms=millis(error.delay))
            case Fatal():
                return self._answer("fatal", error=_error_text(str(error)))
            case Retry():
                after_ms = None if error.after is None else millis(error.after)
                return self._answer("retry", error=_error_text(str(error)), after_ms=after_ms)
        job = self._delivery.job
        _application_log.error(
            "the task %s failed",
            job.task,
            exc_info=error,
            extra={"job_id": job.id, "task": job.task, "attempt": job.attempt},
        )
        outcome = "fatal" if isinstance(error, Invalid | TooLarge) else "retry"
        return self._answer(outcome, error=_error_text(explain(error)))

    def _answer(self, outcome: str, **fields: object) -> Answer:
        self._effects.is_answered = True
        given = {name: value for name, value in fields.items() if value is not None}
        return {"version": VERSION, "outcome": outcome, **given, "log": self._effects.log.lines()}


def _error_text(error: str) -> str:
    return printable(error[:_MAX_ERROR])
