"""Results that later attempts reuse. The node holds the rules of steps, and this tells it when one is running."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from ._errors import Invalid
from ._host import call, from_json, interface, text, to_json

_steps, _workflow = interface("steps"), interface("workflow")

# Other tasks go on while an async step waits, and they are not inside it. So the node hears of such a step only when
# one of its own tasks has an effect.
_async_step: ContextVar[str | None] = ContextVar("step", default=None)


def run(name: str, work: Callable[[], object]) -> Any:
    saved = _begin(name)
    if saved is None:
        call(_steps.save, name, saved := do_work(name, work, async_form="ctx.step_async"))
    return decode(name, saved)


async def run_async(name: str, work: Callable[[], Awaitable[object]]) -> Any:
    saved = _begin(name)
    if saved is None:
        call(_steps.save, name, saved := await do_work_async(name, work))
    return decode(name, saved)


def do_work(name: str, work: Callable[[], object], *, async_form: str) -> bytes:
    """Runs the work of a step that has begun, and gives its result as JSON."""
    result = _inside(name, work)
    if inspect.iscoroutine(result):
        result.close()
        raise Invalid(f"the work of the step {name!r} is async: use `await {async_form}(..)`")
    return to_json(result, _result_of(name))


async def do_work_async(name: str, work: Callable[[], Awaitable[object]]) -> bytes:
    outer = _async_step.set(name)
    try:
        return to_json(await work(), _result_of(name))
    finally:
        _async_step.reset(outer)


def decode(name: str, saved: bytes) -> Any:
    """The attempt that did the work decodes its result too, so that every attempt sees the same value."""
    return from_json(saved, _result_of(name))


def wait(name: str, ms: int) -> int:
    """Gives how many milliseconds of the wait are left."""
    return int(call(_workflow.wait, text(name, "a step's name"), ms))


def call_effect(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function of the node that is refused inside a step."""
    step = _async_step.get()
    return call(function, *arguments) if step is None else _inside(step, lambda: call(function, *arguments))


def _begin(name: str) -> bytes | None:
    saved: bytes | None = call(_workflow.begin_step, text(name, "a step's name"))
    return saved


def _inside(name: str, work: Callable[[], object]) -> Any:
    _workflow.enter_step(name)
    try:
        return work()
    finally:
        _workflow.leave_step(name)


def _result_of(name: str) -> str:
    return f"the result of the step {name!r}"
