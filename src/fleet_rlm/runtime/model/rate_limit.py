"""How hard the workers of one process press the provider. When it refuses one of them, all hold back."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fleet_rlm.domain.errors import Interrupted


class RateLimiter:
    """A refusal halves the number of calls at once, and each round of replies then adds one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._until, self._flying, self._room = 0.0, 0, math.inf

    @property
    def held_for(self) -> float:
        return max(0.0, self._until - time.monotonic())

    @contextmanager
    def turn(self, stop: threading.Event) -> Iterator[None]:
        with self._changed:
            while self.held_for or self._flying + 1 > self._room:
                if stop.is_set():
                    raise Interrupted
                self._changed.wait(min(self.held_for or 0.1, 0.1))
            self._flying += 1
        try:
            yield
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify()

    def answered(self) -> None:
        with self._changed:
            self._room += 1 / self._room

    def hold(self, seconds: float) -> None:
        with self._changed:
            if not self.held_for:  # The other refusals of the same burst tell nothing new.
                self._room = max(1.0, min(self._room, self._flying) / 2)
            self._until = max(self._until, time.monotonic() + seconds)
