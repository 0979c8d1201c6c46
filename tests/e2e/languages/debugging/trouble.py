"""Handlers that get into trouble. trouble.js and trouble.rs have the same, and a comment marks each expected line."""

import asyncio
import os
import random
import time
import uuid
from pathlib import Path

import requests

from thallo import Fatal, task


def count_for(seconds):
    end, turns = time.monotonic() + seconds, 0
    while turns % 10_000 or time.monotonic() < end:
        turns += 1
    return turns


def größe(seconds):
    return count_for(seconds)  # counts


@task
def stuck_spinning(ctx, seconds):
    return größe(seconds) > 0


def ask_partner(url):
    return requests.get(url, timeout=600).text  # blocks


@task
def stuck_blocking(ctx, url):
    return ask_partner(url)


async def await_partner(ctx, url):
    await asyncio.sleep(600)  # awaits


@task
async def stuck_awaiting(ctx, url):
    await await_partner(ctx, url)


def descend(depth):
    return descend(depth + 1) + 1  # recurses


@task
def stuck_recursing(ctx):
    return descend(0)


def hoard():
    kept = []
    while True:
        kept.append(bytearray(8 << 20))  # hoards


@task
def stuck_hoarding(ctx):
    hoard()


def give_up():
    os.abort()  # crashes


@task
def stuck_crashing(ctx):
    give_up()


@task
def checkout(ctx, url):
    key, token = ctx.env("API_KEY"), os.environ["PLAIN_TOKEN"]
    found = [
        ctx.state.get("plan"),
        ctx.step("reserve", lambda: ctx.redis("cache").command("INCR", "reservations")),
        ctx.http.get(f"{url}/price", headers={"authorization": f"Bearer {key}", "x-token": token}).text,
        requests.post(f"{url}/charge", json={"id": str(uuid.uuid4())}, auth=(key, token), timeout=60).text,
        ctx.sql("main").query("SELECT random() AS n")[0]["n"],
        ctx.hmac("API_KEY", "sha256", "order").hex(),
        ctx.enqueue(".stuck_crashing"),
        [ctx.now().timestamp(), time.time(), random.random()],
        [file.read_text() for file in Path("/data").iterdir() if file.suffix == ".csv"],
    ]
    Path("/data/receipt").write_text("written")
    ctx.state.set("plan", "changed")
    raise Fatal(f"found {found}")
