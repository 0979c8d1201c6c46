"""Calls that fail a type check. Each comment has a part of mypy's message."""

import shop_tasks
from orders.models import Line

from thallo import Child, Context
from thallo.client import AsyncClient, Client, NewJob


def names(client: Client) -> None:
    client.enqueue(shop_tasks.gret, {"name": "Ada"})  # error: Module has no attribute "gret"
    client.enqueue(shop_tasks.Line, {"sku": "a"})  # error: No overload variant


def payloads(client: Client) -> None:
    client.enqueue(shop_tasks.greet, {"name": 7})  # error: expected "Person
    client.enqueue(shop_tasks.greet, {})  # error: expected "Person
    client.enqueue(shop_tasks.greet, {"name": "Ada", "age": 36})  # error: expected "Person
    client.enqueue(shop_tasks.greet, {"name": "Ada", "language": "de"})  # error: expected "Person
    client.enqueue(shop_tasks.greet, "Ada")  # error: expected "Person
    client.enqueue(shop_tasks.greet)  # error: Task[Person, str]
    client.enqueue(shop_tasks.sweep, {"all": True})  # error: Cannot infer
    client.enqueue(shop_tasks.reverse, "12")  # error: expected "bytes
    client.enqueue(shop_tasks.double, {"amount": 1.5})  # error: expected "Price
    client.enqueue(shop_tasks.prune, {"children": [{"children": 1}]})  # error: expected "Category
    client.enqueue(shop_tasks.send, {"reply-to": "ada"})  # error: expected "Mail


def models(client: Client) -> None:
    client.enqueue(shop_tasks.place, {"order_id": 7, "placed_at": "", "lines": []})  # error: expected "Order
    client.enqueue(shop_tasks.place, {"orderId": 7, "placed_at": "", "lines": [{"sku": 1}]})  # error: expected "Order
    client.enqueue(shop_tasks.place, Line(sku="a"))  # error: expected "Order


def results(client: Client, order: shop_tasks.Order) -> None:
    client.enqueue(shop_tasks.sweep).result().upper()  # error: "int" has no attribute "upper"
    client.enqueue(shop_tasks.place, order).result()["note"]  # error: has no key "note"


async def others(client: Client, async_client: AsyncClient, connection: object) -> None:
    client.enqueue(shop_tasks.sweep, dleay=1)  # error: did you mean "delay"
    client.enqueue_all([NewJob(shop_tasks.greet, {"name": 7})])  # error: expected "Person
    client.enqueue_in(connection, shop_tasks.greet, {"name": 7})  # error: expected "Person
    await async_client.enqueue(shop_tasks.greet, {"name": 7})  # error: expected "Person
    await async_client.enqueue_in(connection, shop_tasks.greet, {"name": 7})  # error: expected "Person


def handler(ctx: Context) -> None:
    ctx.call("a", shop_tasks.greet, {"name": 7})  # error: expected "Person
    ctx.call("b", shop_tasks.sweep, unique="key")  # error: Unexpected keyword argument "unique"
    Child(shop_tasks.greet, {"name": 7})  # error: expected "Person
    print(ctx.signal("c", 60, model=Line).sku)  # error: Item "None"
