"""Keeps what is derived from a step, since every request holds the earlier steps again."""

import weakref
from collections.abc import Callable
from typing import TypeVar

from fleet_rlm.domain.step import Step

T = TypeVar("T")


def once_per_step(function: Callable[[Step], T]) -> Callable[[Step], T]:
    """Cache a function's result for as long as its step lives. The result must not refer to the step itself.

    The key is the step's identity, because a step holds dictionaries and so has no hash.
    """
    results: dict[int, T] = {}

    def cached(step: Step) -> T:
        if (key := id(step)) not in results:
            results[key] = function(step)
            weakref.finalize(step, results.pop, key, None)
        return results[key]

    return cached
