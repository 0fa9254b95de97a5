"""Limits how many of the verifier's runs a process makes at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleet_rlm.domain.errors import Interrupted


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class RunLimiter:
    """Limits how many gate runs are in progress, and keeps the same run from being made twice at once."""

    def __init__(self, limit: int) -> None:
        self._limit, self._changed = limit, threading.Condition()
        self._running: list[object] = []

    @contextmanager
    def take(self, key: object, stop: threading.Event) -> Iterator[None]:
        with self._changed:
            while len(self._running) >= self._limit or key in self._running:
                if stop.is_set():
                    raise Interrupted
                self._changed.wait(0.2)
            self._running.append(key)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(key)
                self._changed.notify_all()
