"""An order that charges once, waits for approval, calls its children, and undoes its steps if one of them fails."""

from datetime import timedelta
from typing import Literal, NotRequired, TypedDict

from thallo import Child, ChildError, Context, Fatal, Transaction, task

TIME_TO_APPROVE = timedelta(days=3)


class Order(TypedDict):
    customer: str
    cents: int
    items: list[str]
    address: str


class Outcome(TypedDict):
    status: Literal["shipped", "refunded"]
    parcel: NotRequired[int]
    reason: NotRequired[str]


@task
def place(ctx: Context, order: Order) -> Outcome:
    """It runs from the top after each wait, and gets the saved result of every step that has ended."""
    ctx.sql("main").once("charge", lambda transaction: charge(transaction, order))

    approval = ctx.signal("approval", TIME_TO_APPROVE)
    if approval is not True:
        return refund(ctx, order, "nobody approved it in time" if approval is None else "it was rejected")

    reservations = ctx.call_all("reserve", [Child(".reserve", item) for item in order["items"]])
    try:
        for reservation in reservations:
            if reservation.error is not None:
                raise reservation.error
        return {"status": "shipped", "parcel": ctx.call("ship", ".ship", order["address"])}
    except ChildError as error:
        ctx.call_all("release", [Child(".release", it.result) for it in reservations if it.error is None])
        return refund(ctx, order, error.message or f"a child is {error.state}")


@task
def reserve(ctx: Context, item: str) -> str:
    take = "UPDATE stock SET available = available - 1 WHERE item = $1 AND available > 0"
    if not ctx.sql("main").once("take", lambda transaction: transaction.execute(take, item)):
        raise Fatal(f"{item} is out of stock")
    return item


@task
def release(ctx: Context, item: str) -> None:
    put_back = "UPDATE stock SET available = available + 1 WHERE item = $1"
    ctx.sql("main").once("put back", lambda transaction: transaction.execute(put_back, item))


@task
def ship(ctx: Context, address: str) -> int:
    if not address:
        raise Fatal("the order has no address")
    add = "INSERT INTO parcels (address) VALUES ($1) RETURNING number"
    return int(ctx.sql("main").once("add", lambda transaction: transaction.query(add, address)[0]["number"]))


def charge(transaction: Transaction, order: Order) -> None:
    take = "UPDATE accounts SET cents = cents - $1 WHERE customer = $2 AND cents >= $1"
    if not transaction.execute(take, order["cents"], order["customer"]):
        raise Fatal(f"{order['customer']} cannot pay for the order")


def refund(ctx: Context, order: Order, reason: str) -> Outcome:
    give = "UPDATE accounts SET cents = cents + $1 WHERE customer = $2"
    ctx.sql("main").once("refund", lambda transaction: transaction.execute(give, order["cents"], order["customer"]))
    return {"status": "refunded", "reason": reason}
