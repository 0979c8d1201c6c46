"""Gives each instance its own random numbers.

The build runs top-level code once and saves the memory, so a `random.Random()` that was made then, by the
plugin or by a library, would start from the same state in every instance.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

_seeded_by_the_system: WeakValueDictionary[int, random.Random] = WeakValueDictionary()


@contextmanager
def tracking_generators() -> Iterator[None]:
    """Notes the generators that ask the system for their seed. One with a seed of its own keeps its sequence."""
    seed, setstate = random.Random.seed, random.Random.setstate

    def tracked_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, a, version)
        if a is None:
            _seeded_by_the_system[id(self)] = self
        else:
            _seeded_by_the_system.pop(id(self), None)

    def tracked_setstate(self: random.Random, state: Any) -> None:
        setstate(self, state)
        _seeded_by_the_system.pop(id(self), None)

    random.Random.seed, random.Random.setstate = tracked_seed, tracked_setstate  # type: ignore[method-assign]
    yield
    random.Random.seed, random.Random.setstate = seed, setstate  # type: ignore[method-assign]


def reseed_generators() -> None:
    """Seeds them anew. Only the first call in an instance has any left to seed."""
    while _seeded_by_the_system:
        _seeded_by_the_system.popitem()[1].seed()
