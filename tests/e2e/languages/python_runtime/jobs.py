"""What an instance starts with, and what one job leaves for the next."""

import asyncio
import os
import secrets
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from thallo import Fatal, task

from .network import address

TOKEN = os.environ.get("TOKEN")
POOL = ThreadPoolExecutor(2)
# Set by the job after the one that left something behind.
GO = threading.Event()
RAN, KEPT = [], []

# How libraries keep a lock safe across a fork. Each instance runs these hooks as it starts.
FORK_LOCK = threading.Lock()
os.register_at_fork(before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=FORK_LOCK.release)


@task
def instance(ctx):
    return {"token": TOKEN, "own": [os.getpid(), str(uuid.uuid4()), secrets.token_hex()]}


def poll():
    while not GO.is_set():
        time.sleep(0.001)
    RAN.append("polled")


async def poll_async():
    while not GO.is_set():
        await asyncio.sleep(0.001)
    RAN.append("polled")


async def refuse_to_stop():
    try:
        await poll_async()
    finally:
        KEPT.append(asyncio.create_task(poll_async()))


@task
async def leave(ctx, what):
    loop = asyncio.get_running_loop()
    match what:
        case "task":
            KEPT.append(asyncio.create_task(poll_async()))
        case "stubborn task":
            KEPT.append(asyncio.create_task(refuse_to_stop()))
        case "timer":
            loop.call_later(0.05, lambda: GO.is_set() and RAN.append("timer"))
        case "thread":
            threading.Thread(target=lambda: GO.wait() and RAN.append("thread")).start()
        case "busy pool":
            POOL.submit(poll)
        case "idle pool":
            await loop.run_in_executor(POOL, int)
        case "unwatched socket":
            KEPT.append(socket.create_connection(address("REDIS")))
        case "watched socket":
            KEPT.append(await asyncio.open_connection(*address("REDIS")))
    await asyncio.sleep(0)
    return os.getpid()


@task
async def follow(ctx):
    GO.set()
    await asyncio.sleep(0.1)
    assert await asyncio.wrap_future(POOL.submit(int, "7")) == 7
    assert all(kept[0].at_eof() for kept in KEPT if isinstance(kept, tuple))
    GO.clear()
    return {"ran": RAN, "pid": os.getpid()}


@task
def send_in_the_background(ctx):
    threading.Thread(target=ctx.redis("cache").command, args=("SET", "sent", "yes"), daemon=True).start()


@task
async def fail_in_a_group(ctx):
    async def fail():
        raise Fatal("as asked")

    async with asyncio.TaskGroup() as group:
        group.create_task(fail())
