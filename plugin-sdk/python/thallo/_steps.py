"""Results that later attempts reuse."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from ._errors import Invalid
from ._host import call, from_json, interface, text, to_json

_steps = interface("steps")

# Other tasks go on while an async step waits, and they are not inside it.
_async_step: ContextVar[str | None] = ContextVar("step", default=None)


class Steps:
    """The steps of one attempt."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._running: list[str] = []

    def run(self, name: str, work: Callable[[], object]) -> Any:
        saved = self._load(name)
        if saved is None:
            self._running.append(name)
            try:
                result = work()
            finally:
                self._running.remove(name)
            if inspect.iscoroutine(result):
                result.close()
                raise Invalid(f"the work of the step {name!r} is async: use `await ctx.step_async(..)`")
            saved = _save(name, result)
        # The first attempt decodes too, so that every attempt sees the same value.
        return from_json(saved, _result_of(name))

    async def run_async(self, name: str, work: Callable[[], Awaitable[object]]) -> Any:
        saved = self._load(name)
        if saved is None:
            outer = _async_step.set(name)
            try:
                saved = _save(name, await work())
            finally:
                _async_step.reset(outer)
        return from_json(saved, _result_of(name))

    def refuse_inside(self, effect: str) -> None:
        """Guards an effect that commits with the job's success."""
        step = self._running[-1] if self._running else _async_step.get()
        if step is not None:
            raise Invalid(
                f"cannot {effect} inside the step {step!r}: a later attempt would skip it. Do that after the step"
            )

    def _load(self, name: str) -> bytes | None:
        if text(name, "a step's name") in self._used:
            raise Invalid(f"the step name {name!r} is used twice: give each step its own")
        self._used.add(name)
        saved: bytes | None = call(_steps.load, name)
        return saved


def _save(name: str, result: object) -> bytes:
    saved = to_json(result, _result_of(name))
    call(_steps.save, name, saved)
    return saved


def _result_of(name: str) -> str:
    return f"the result of the step {name!r}"
