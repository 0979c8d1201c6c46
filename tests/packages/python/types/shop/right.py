"""Calls that pass a type check. A test also runs them, with a client that hands each job to its handler."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, assert_type

import shop_tasks
from orders.models import Line, Order

from thallo import Child, Context
from thallo.client import AsyncClient, Client, JobHandle, NewJob


def blocking(client: Client) -> None:
    ada: shop_tasks.Person = {"name": "Ada", "language": "fr"}
    assert assert_type(client.enqueue(shop_tasks.greet, ada).result(), str) == "Hello, Ada!"
    assert client.enqueue(shop_tasks.greet, {"name": "Bo"}, delay="1s", priority=2).result() == "Hello, Bo!"
    assert assert_type(client.enqueue(shop_tasks.sweep).result(), int) == 3
    assert assert_type(client.enqueue(shop_tasks.reverse, b"12").result(), bytes) == b"21"
    assert assert_type(client.enqueue(shop_tasks.double, {"amount": Decimal("1.5")}).result()["amount"], str) == "3.0"
    assert client.enqueue(shop_tasks.prune, {"children": [{"children": []}]}).result()["children"][0]["children"] == []
    assert client.enqueue(shop_tasks.prune).result() == {"children": []}
    assert assert_type(client.enqueue(shop_tasks.send, {"from": "ada"}).result(), list[str | int]) == ["ada", 1]
    assert assert_type(client.enqueue(shop_tasks.anything, [1]).result(), Any) == [1]

    handles = client.enqueue_all(NewJob(shop_tasks.greet, {"name": name}) for name in ["Cy"])
    assert assert_type(handles, list[JobHandle[str]])[0].result() == "Hello, Cy!"


def models(client: Client) -> None:
    at = datetime(2030, 1, 2, tzinfo=UTC)
    handles = [
        client.enqueue(shop_tasks.place, {"orderId": 7, "placed_at": at, "lines": [{"sku": "a"}, Line(sku="b")]}),
        client.enqueue(shop_tasks.place, {"orderId": 7, "placed_at": at.isoformat(), "lines": [], "status": "new"}),
        client.enqueue(shop_tasks.place, Order(orderId=7, placed_at=at, lines=[])),
    ]
    expected: shop_tasks.ReceiptResult = {
        "number": 7,
        "placedAt": "2030-01-02T00:00:00Z",
        "status": "new",
        "label": "#7",
    }
    assert [handle.result() for handle in handles] == [expected] * 3
    assert_type(handles[0].result()["status"], Literal["new", "paid"])


async def others(client: Client, async_client: AsyncClient, connection: object) -> None:
    assert_type(client.enqueue_in(connection, shop_tasks.greet, {"name": "Ada"}, table="jobs").result(), str)
    assert_type(await (await async_client.enqueue(shop_tasks.greet, {"name": "Ada"})).result(), str)
    assert_type(await (await async_client.enqueue_in(connection, shop_tasks.sweep)).result(), int)


def handler(ctx: Context) -> None:
    assert_type(ctx.call("a", shop_tasks.greet, {"name": "Ada"}, queue="mail"), str)
    assert_type(ctx.call("b", shop_tasks.sweep), int)
    assert_type(ctx.call("c", ".line", 7, model=Line), Line)
    assert_type(ctx.call("d", ".anything"), Any)
    assert_type(ctx.call_all("e", [Child(shop_tasks.greet, {"name": "Ada"})])[0].result, str)
    assert_type(ctx.call_all("f", [Child(".lines", model=list[Line])])[0].result, list[Line])
    assert_type(ctx.signal("g", model=Line), Line)
    assert_type(ctx.signal("h", 60, model=Line), Line | None)
    assert_type(next(ctx.results(model=Line)).result, Line)
    assert_type(ctx.sql("main").once("i", lambda transaction: transaction.execute("")), int)
