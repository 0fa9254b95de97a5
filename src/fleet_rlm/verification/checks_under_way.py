"""Tells the merge queue which changes are worth waiting for."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_QUEUE, _SHARE_TO_QUEUE = 2, 0.05
"""A change reaches the merge queue within about these seconds of its last run, and this share of the suite's time."""


class ChecksUnderWay:
    """The changes that are being verified on their affected tests, and that may soon be ready for the merge queue."""

    def __init__(self) -> None:
        self._until: dict[object, float] = {}
        self._suite_seconds = 0.0

    @contextmanager
    def note(self, suite_seconds: float) -> Iterator[None]:
        key, self._suite_seconds = object(), suite_seconds
        self._until[key] = math.inf
        try:
            yield
        finally:
            self._until[key] = time.monotonic() + _SECONDS_TO_QUEUE + _SHARE_TO_QUEUE * suite_seconds

    def seconds_worth_waiting(self) -> float:
        """Return how long a batch may wait for them. Past one run of the suite, two batches would have been quicker."""
        for key, until in list(self._until.items()):
            if until < time.monotonic():
                del self._until[key]
        return self._suite_seconds if self._until else 0
