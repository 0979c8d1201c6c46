"""Awaits the node's background calls, so that they overlap."""

import asyncio
from typing import Any

from ._host import call, interface
from ._net.descriptors import Descriptor, Waitable

_calls = interface("calls")


async def start_and_finish(function: str, *arguments: object) -> Any:
    """Runs `start-FUNCTION`, and gives the value of its reply. Cancelling the task stops the call."""
    loop, ended, running = asyncio.get_running_loop(), asyncio.Event(), Waitable()
    running.id = getattr(_calls, f"start_{function}")(*arguments)
    descriptor = Descriptor(running)
    try:
        loop.add_reader(descriptor.number, ended.set)
        await ended.wait()
    except BaseException:
        _calls.cancel(running.id)
        raise
    finally:
        loop.remove_reader(descriptor.number)
        descriptor.close()
    return getattr(call(_calls.finish, running.id), "value", None)
