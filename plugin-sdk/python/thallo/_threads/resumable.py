"""Runs a thread's functions as generators, so that the thread can be set aside in the middle of a wait.

A function's *twin* is a generator function that does the same work, calls the twins of the functions that it calls,
and yields when one of them waits. Without twins, a worker that waits on an empty queue would hold the only stack,
and the thread that fills the queue could never go on.
"""

import inspect
from collections.abc import Callable, Generator
from contextvars import Context
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, Self

from . import bytecode, scheduler
from .scheduler import Wait

Twin = Callable[..., Generator[Wait, None, Any]]

_ALREADY_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MAX_REWRITTEN = 10_000
# Twins make calls several times slower. A function that is called this often with no lock, queue or socket in
# between is only computing, so it is called as it is until one of those is used again.
_MAX_CALLS = 200
_WAITING_MODULES = ("thallo._stdlib.", "thallo._net.")

# By the original's `id`, since hashing code is slow. The entry keeps the original alive, so its `id` is not reused.
_rewritten: dict[int, tuple[CodeType, CodeType | None, bool]] = {}
_calls: dict[int, int] = {}


def find_twin(function: Any) -> Twin | None:
    """Gives `None` for what must be called as it is. A wait below such a call pins the thread."""
    kind = type(function)
    if kind is FunctionType:
        return _twin_of_function(function)
    if function is iter:
        return _iter
    if kind is BuiltinMethodType:
        is_context_run = type(function.__self__) is Context and function.__name__ == "run"
        return partial(_run_in_context, function.__self__) if is_context_run else None
    if kind is type:
        return None
    if kind is MethodType:
        twin = find_twin(function.__func__)
        return twin and MethodType(twin, function.__self__)
    if kind is partial:
        twin = find_twin(function.func)
        return twin and partial(twin, *function.args, **function.keywords)
    if function is Context.run:
        return _run_in_context
    for base in kind.__mro__:
        if (method := base.__dict__.get("__call__")) is not None:
            twin = _twin_of_function(method) if type(method) is FunctionType else None
            return twin and MethodType(twin, function)
    return None


def _twin_of_function(function: FunctionType) -> Twin | None:
    if function is scheduler.block:
        return scheduler.park
    if function is scheduler.give_way:
        return scheduler.end_long_turn
    key = id(function.__code__)
    if (calls := _calls.get(key, 0)) >= _MAX_CALLS:
        return None
    _calls[key] = calls + 1
    if key not in _rewritten:
        if len(_rewritten) >= _MAX_REWRITTEN:
            _rewritten.clear()
        may_wait = str(function.__module__).startswith(_WAITING_MODULES)
        _rewritten[key] = (function.__code__, _rewrite(function.__code__), may_wait)
    _, code, may_wait = _rewritten[key]
    if may_wait:
        _calls.clear()
    if code is None:
        return None
    twin = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _rewrite(code: CodeType) -> CodeType | None:
    # `StopIteration` cannot pass through a generator, so a function that handles one calls everything as it is.
    if code.co_flags & _ALREADY_SUSPENDS or "StopIteration" in code.co_names:
        return None
    return bytecode.as_generator(code, find_twin, _fetch) if len(code.co_code) <= bytecode.MAX_CODE_BYTES else None


class _Calls:
    """`iter(function, end)`, as in the worker loop `for item in iter(queue.get, None)`. The real one calls from C."""

    def __init__(self, function: Callable[[], object], end: object) -> None:
        self.function, self.end = function, end
        self.fetched: list[object] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        _fetch(self)
        if self.fetched[0] is self.end or self.end == self.fetched[0]:
            raise StopIteration
        return self.fetched.pop()


def _iter(*arguments: Any) -> Generator[Wait, None, object]:
    """The twin of `iter`."""
    yield from ()
    return _Calls(*arguments) if len(arguments) == 2 and callable(arguments[0]) else iter(*arguments)


def _fetch(iterator: object) -> None:
    """Gets a loop's next item ahead of time, in a call that has a twin."""
    if type(iterator) is _Calls and not iterator.fetched:
        iterator.fetched.append(iterator.function())


def _run_in_context(context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Generator[Wait, None, Any]:
    """The twin of `Context.run`. It leaves the context at each wait, and enters it again afterwards."""
    thread = scheduler.current
    if not thread.has_given_way:
        # `Thread` calls this between reporting that it has started and its real work. `Thread.start` returns first,
        # because its caller may hold a lock that the work needs, as `ThreadPoolExecutor.submit` does.
        thread.has_given_way = True
        yield Wait(timeout=0)
    return (yield from run_frames(context, function, args, kwargs))


def run_frames(context: Context, function: Any, args: Any, kwargs: Any) -> Generator[Wait, None, Any]:
    twin = find_twin(function)
    if twin is None:
        return context.run(function, *args, **kwargs)
    frames = twin(*args, **kwargs)
    while True:
        try:
            wait = context.run(next, frames)
        except StopIteration as stop:
            return stop.value
        yield wait
