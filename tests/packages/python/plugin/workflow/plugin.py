"""Handlers that use signals, children, results and SQL that commits once."""

import asyncio
from typing import Any

import workflow_tasks

from thallo import Child, ChildError, Context, Ended, Failed, Fatal, Retry, Task, Transaction, task

ADD_NOTE = "INSERT INTO notes VALUES (gen_random_uuid(), $1)"


def shown(end: Ended[Any]) -> list[object]:
    return [end.state, end.error.message if end.error else end.result]


@task
def double(ctx: Context, number: int) -> int:
    if number < 0:
        raise Fatal("it is negative")
    return number * 2


@task
def approve(ctx: Context, seconds: float | None) -> object:
    return [ctx.signal("approval", seconds)]


@task
def notify(ctx: Context, id: str) -> None:
    ctx.send_signal(id, "approval", {"by": ctx.job.id})


@task
def double_all(ctx: Context, numbers: list[int]) -> list[object]:
    return [shown(end) for end in ctx.call_all("all", [Child(workflow_tasks.double, number) for number in numbers])]


@task
def relay(ctx: Context, child: dict[str, Any]) -> object:
    return ctx.call("child", child["task"], child.get("payload"))


@task
async def gather(ctx: Context) -> list[int]:
    async def call(number: int) -> int:
        return ctx.call(str(number), workflow_tasks.double, number)

    return await asyncio.gather(call(1), call(2))


@task
def careless(ctx: Context) -> object:
    try:
        return ctx.signal("approval")
    except BaseException:  # noqa: BLE001
        try:
            ctx.step("undo", lambda: ctx.sql("main").execute(ADD_NOTE, ctx.job.id))
        except Failed:
            return "refused"
        return "undone"


@task
def fickle(ctx: Context) -> object:
    """It passes another number of children once it has waited, as a new version might."""
    is_first_run = []
    ctx.step("first run", lambda: is_first_run.append(True))
    return len(ctx.call_all("all", [Child(".double", 1)] * (2 if is_first_run else 3)))


@task
def strict(ctx: Context) -> object:
    return ctx.call("child", Task("workflow.double", decode=lambda data: {}[data]), 1)


@task
def needs_note(ctx: Context, body: str) -> str:
    if not ctx.sql("main").query("SELECT 1 FROM notes WHERE body = $1", body):
        raise Fatal("there is no such note")
    return body


@task
def catches(ctx: Context) -> list[str]:
    try:
        return [ctx.call("child", ".approve", None)]
    except ChildError as error:
        return [error.id, error.state, error.message]


@task
def fan_out(ctx: Context, numbers: list[int]) -> str:
    for number in numbers:
        ctx.enqueue(".double", number)
    return ctx.then(".total", results=True)


@task
def total(ctx: Context) -> dict[str, object]:
    ends = list(ctx.results())
    return {"sum": sum(it.result for it in ends if not it.error), "failed": [shown(it) for it in ends if it.error]}


def fail_before(ctx: Context, attempt: int) -> int:
    if ctx.job.attempt < attempt:
        raise Retry("later", after=0)
    return ctx.job.attempt


@task
def charge(ctx: Context) -> int:
    """The first attempt fails within the transaction, and the second after it."""

    def work(transaction: Transaction) -> int:
        transaction.execute(ADD_NOTE, ctx.job.id)
        return fail_before(ctx, 2)

    committed_in = ctx.sql("main").once("charge", work)
    fail_before(ctx, 3)
    return committed_in


@task
async def charge_async(ctx: Context) -> int:
    async def work(transaction: Transaction) -> int:
        await transaction.execute_async(ADD_NOTE, ctx.job.id)
        return fail_before(ctx, 2)

    committed_in = await ctx.sql("main").once_async("charge", work)
    fail_before(ctx, 3)
    return committed_in


@task
async def charge_many(ctx: Context, count: int) -> list[int]:
    async def charge(number: int) -> int:
        return await ctx.sql("main").once_async(str(number), lambda it: it.execute_async(ADD_NOTE, ctx.job.id))

    return await asyncio.gather(*map(charge, range(count)))


@task
def charge_on_sqlite(ctx: Context) -> None:
    ctx.sql("local").once("charge", lambda transaction: None)
