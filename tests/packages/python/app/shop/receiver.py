"""The tasks that need no framework."""

import asyncio
import dataclasses
import os
import socket
import time
from pathlib import Path

from pydantic import BaseModel

from thallo.app import Fatal, Receiver, Retry, Snooze, Throttle

receiver = Receiver(secret=os.environ["THALLO_APP_SECRET"])
small_receiver = Receiver(secret=os.environ["THALLO_APP_SECRET"], max_body=1000)
snoozed, appended = set(), {}


class Order(BaseModel):
    cents: int


@receiver.task("billing")
async def main(ctx, payload):
    await asyncio.sleep(0)
    ctx.log.warning("got %s", payload)
    return {"payload": payload, "job": dataclasses.asdict(ctx.job), "parent": ctx.parent}


@receiver.task("billing.total")
def total(ctx, orders: list[Order]):
    return sum(order.cents for order in orders)


@receiver.task("billing.reverse")
def reverse(ctx, data: bytes):
    return data[::-1]


@receiver.task("billing.refuse")
def refuse(ctx):
    raise Fatal("the card is stolen")


@receiver.task("billing.crash")
def crash(ctx):
    ctx.log.info("about to crash")
    return {}["customer"]


@receiver.task("billing.quote_secret")
def quote_secret(ctx):
    ctx.log.info("I know %s", os.environ["THALLO_APP_SECRET"])
    raise ValueError(os.environ["THALLO_APP_SECRET"])


@receiver.task("billing.outlast")
def outlast(ctx, port):
    """Makes a file named after the job, and runs until the server has stopped listening."""
    Path(ctx.job.id).touch()
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return
        time.sleep(0.05)


@receiver.task("billing.retry")
def retry(ctx, seconds):
    if ctx.job.attempt == 1:
        raise Retry("the bank is busy", after=seconds)


@receiver.task("billing.snooze")
def snooze(ctx):
    if ctx.job.id not in snoozed:
        snoozed.add(ctx.job.id)
        raise Snooze(0.05)
    return ctx.job.attempt


@receiver.task("billing.throttle")
def throttle(ctx):
    raise Throttle(600)


@receiver.task("billing.update")
def update(ctx, values):
    return [ctx.enqueue(".main", it, unique=ctx.job.id, debounce=0.05, cost=2, expires_in=3600) for it in values]


@receiver.task("billing.fan_out")
def fan_out(ctx, tasks):
    ctx.then(".count")
    return [ctx.enqueue(task, {"a": 1, "b": 2}, headers={"from": "fan_out"}, timeout=90) for task in tasks]


@receiver.task("billing.count")
def count(ctx):
    return dataclasses.asdict(ctx.awaited)


@receiver.task("billing.append")
async def append(ctx, number):
    if number % 3 == 0 and ctx.job.attempt == 1:
        raise Retry("not yet", after=0.05)
    await asyncio.sleep(0)
    appended.setdefault(ctx.job.group, []).append(number)
    return appended[ctx.job.group]


@receiver.task("billing.append_all")
def append_all(ctx, numbers):
    return [ctx.enqueue(".append", number, group=ctx.job.id) for number in numbers]


@receiver.task("mail.send")
def send(ctx):
    return "sent"


if name := os.environ.get("NEW_TASK"):
    receiver.task(name)(lambda ctx: "deployed")
