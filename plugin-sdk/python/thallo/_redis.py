"""Commands on the servers of the plugin's `redis` table."""

from collections.abc import Iterator
from typing import Any

from ._host import call, call_async, interface, text

_redis = interface("redis")


class Redis:
    """A Redis server."""

    def __init__(self, name: str) -> None:
        self._name = text(name, "a server's name")

    def command(self, *words: str | bytes | float) -> Any:
        """Sends one command. The reply is `None`, an `int`, `bytes`, or a list of those."""
        return _nest(iter(call(_redis.command, self._name, [_word(word) for word in words])))

    async def command_async(self, *words: str | bytes | float) -> Any:
        """`command`, while other tasks go on."""
        return _nest(iter(await call_async("redis", self._name, [_word(word) for word in words])))


def _word(word: object) -> bytes:
    if isinstance(word, bytes):
        return word
    return text(str(word) if type(word) in (int, float) else word, "a word that is not bytes or a number").encode()


def _nest(items: Iterator[Any]) -> Any:
    item = next(items)
    if isinstance(item, _redis.Item_Array):
        return [_nest(items) for _ in range(item.value)]
    return getattr(item, "value", None)
