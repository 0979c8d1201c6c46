from datetime import timedelta
from typing import Any

import pytest

from thallo import Failed
from thallo.testing import JobRecord, TestJob, TestNode

import plugin

ORDER = {"customer": "ada", "cents": 4000, "items": ["kettle", "teapot"], "address": "1 Mill Lane"}


class Shop:
    """Stands for the database."""

    def __init__(self) -> None:
        self.cents = 10_000
        self.stock = {"kettle": 5, "teapot": 5, "samovar": 0}
        self.failures_to_come = 0

    def __call__(self, statement: str, parameters: list[Any]) -> int | list[dict[str, int]]:
        if self.failures_to_come:
            self.failures_to_come -= 1
            raise Failed("the database is away")
        if "parcels" in statement:
            return [{"number": 1}]
        sign = -1 if " - " in statement else 1
        if "accounts" in statement and self.cents + sign * parameters[0] >= 0:
            self.cents += sign * parameters[0]
        elif "stock" in statement and self.stock[parameters[0]] + sign >= 0:
            self.stock[parameters[0]] += sign
        else:
            return 0
        return 1


@pytest.fixture
def shop() -> Shop:
    return Shop()


@pytest.fixture
def node(shop: Shop) -> TestNode:
    return TestNode().plugin("order", plugin).sql("main", shop)


def place(node: TestNode, **changes: object) -> JobRecord:
    """Runs an order until it has waited a day for its approval."""
    order = node.add(TestJob(ORDER | changes, task="order.place"))
    node.run_for(timedelta(days=1))
    return order


def test_an_approved_order_is_charged_once_and_shipped(node: TestNode, shop: Shop) -> None:
    order = place(node)
    assert (order.state, order.waiting_for, shop.cents) == ("waiting", "approval", 6000)
    node.signal(order, "approval")
    shop.failures_to_come = 3
    assert node.run_to_end(order).result == {"status": "shipped", "parcel": 1}
    assert (shop.cents, shop.stock["kettle"], shop.stock["teapot"]) == (6000, 4, 4)


def test_a_rejected_order_is_refunded(node: TestNode, shop: Shop) -> None:
    node.signal(order := place(node), "approval", False)
    assert node.run_to_end(order).result == {"status": "refunded", "reason": "it was rejected"}
    assert shop.cents == 10_000


def test_an_order_that_nobody_approves_is_refunded_after_three_days(node: TestNode, shop: Shop) -> None:
    start = node.now()
    assert node.run_to_end(place(node)).result == {"status": "refunded", "reason": "nobody approved it in time"}
    assert (node.now() - start, shop.cents) == (timedelta(days=3), 10_000)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"items": ["kettle", "samovar"]}, "samovar is out of stock"), ({"address": ""}, "the order has no address")],
)
def test_a_child_that_fails_undoes_the_order(
    node: TestNode, shop: Shop, changes: dict[str, object], reason: str
) -> None:
    node.signal(order := place(node, **changes), "approval")
    assert node.run_to_end(order).result == {"status": "refunded", "reason": reason}
    assert (shop.cents, shop.stock) == (10_000, {"kettle": 5, "teapot": 5, "samovar": 0})


def test_an_order_that_the_customer_cannot_pay_is_dead(node: TestNode) -> None:
    order = place(node, cents=20_000)
    assert (order.state, order.error) == ("dead", "ada cannot pay for the order")
