"""The dispatcher for one machine: a thread for each attempt."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from fleet_rlm.domain.errors import BudgetSpent, Interrupted, Superseded
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.orchestrator.attempt.runner import run_attempt
from fleet_rlm.orchestrator.context import MissionContext


class ThreadDispatcher:
    def __init__(self, context: MissionContext, wake: threading.Event) -> None:
        self._context, self._wake = context, wake
        self._running: dict[AttemptRef, tuple[Future[None], threading.Event]] = {}

    def start(self, attempt: AttemptRef) -> None:
        if attempt not in self._running:
            stop = threading.Event()
            future = in_background(lambda: run_attempt(self._context, attempt, stop))
            future.add_done_callback(lambda _: self._wake.set())
            self._running[attempt] = future, stop

    def cancel(self, attempt: AttemptRef) -> None:
        if attempt in self._running:
            self._running[attempt][1].set()

    def poll(self) -> list[AttemptRef]:
        for attempt in [attempt for attempt, (future, _) in self._running.items() if future.done()]:
            with suppress(Interrupted, Superseded, BudgetSpent):
                self._running.pop(attempt)[0].result()
        return list(self._running)

    def close(self) -> None:
        for attempt in self._running:
            self.cancel(attempt)
        wait([future for future, _ in self._running.values()])
        self._running.clear()
