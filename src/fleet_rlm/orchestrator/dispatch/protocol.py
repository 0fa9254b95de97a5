"""The database holds a mission's state, and a dispatcher runs its attempts."""

from collections.abc import Callable
from threading import Event
from typing import Protocol

from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.orchestrator.context import MissionContext


class Dispatcher(Protocol):
    """Has `run_attempt` called for each attempt that it is given, in this process or elsewhere."""

    def start(self, attempt: AttemptRef) -> None:
        """Start an attempt whose lease is stored. For one that is running, do nothing."""

    def cancel(self, attempt: AttemptRef) -> None:
        """Ask an attempt to stop at its next safe point, and do not wait. For one that has ended, do nothing."""

    def poll(self) -> list[AttemptRef]:
        """Return the attempts that still run. If one has ended with a fault that concerns the mission, raise that."""

    def close(self) -> None:
        """Cancel every attempt, and wait until they have stopped."""


MakeDispatcher = Callable[[MissionContext, Event], Dispatcher]
"""Makes a mission's dispatcher. It may set the event when an attempt ends, so that the next `poll` comes at once."""
