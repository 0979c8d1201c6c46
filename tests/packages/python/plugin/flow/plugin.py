"""Handlers that use batches, tenants and throttles."""

import asyncio

import thallo
from thallo import Context, Fatal, Invalid, Item, Retry, Snooze, Throttle, batch, task

ERRORS = {
    "fatal": Fatal("never"),
    "retry": Retry("later", after=3600),
    "snooze": Snooze(3600),
    "throttle": Throttle(600),
    "crash": KeyError("customer"),
}


@batch
async def mixed(ctx: Context, items: list[Item[str]]) -> list[object]:
    async def handle(item: Item[str]) -> object:
        await asyncio.sleep(0)
        follow_up = item.enqueue(".whose", cost=2, expires_in=3600)
        if item.payload in ERRORS:
            raise ERRORS[item.payload]
        return {"size": len(items), "tenant": item.job.tenant, "follow_up": follow_up}

    return await asyncio.gather(*map(handle, items), return_exceptions=True)


@thallo.batch
def reverse(ctx: Context, items: list[Item[bytes]]) -> list[bytes]:
    if any(item.payload == b"poison" for item in items):
        raise Fatal("poisoned")
    return [item.payload[::-1] for item in items]


@batch
def silent(ctx: Context, items: list[Item[None]]) -> None:
    try:
        ctx.state.get("key")
    except Invalid as error:
        print(error)


@batch
def forgetful(ctx: Context, items: list[Item[None]]) -> list[int]:
    return []


@task
def whose(ctx: Context) -> str | None:
    return ctx.job.tenant


@task
def fail(ctx: Context, kind: str) -> None:
    raise ERRORS[kind]


@task
def update(ctx: Context, values: list[str]) -> list[str]:
    return [ctx.enqueue(".echo", value, unique=ctx.job.id, debounce=0.05, debounce_max=60) for value in values]


@task
def echo(ctx: Context, value: str) -> str:
    return value
