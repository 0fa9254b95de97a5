"""Limits how many calls one process has in flight. When the provider refuses one worker, all of them wait."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fleet_rlm.domain.errors import Interrupted


class RateLimiter:
    """Halves the number of concurrent calls at a refusal, and adds one for each round of replies."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._until, self._in_flight, self._capacity = 0.0, 0, math.inf

    @property
    def held_for(self) -> float:
        return max(0.0, self._until - time.monotonic())

    @contextmanager
    def slot(self, stop: threading.Event) -> Iterator[None]:
        with self._changed:
            while self.held_for or self._in_flight + 1 > self._capacity:
                if stop.is_set():
                    raise Interrupted
                self._changed.wait(min(self.held_for or 0.1, 0.1))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify()

    def answered(self) -> None:
        with self._changed:
            self._capacity += 1 / self._capacity

    def hold(self, seconds: float) -> None:
        with self._changed:
            if not self.held_for:  # The other refusals of the same burst tell nothing new.
                self._capacity = max(1.0, min(self._capacity, self._in_flight) / 2)
            self._until = max(self._until, time.monotonic() + seconds)
