"""The workers that one process has on one mission, a thread each."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Superseded
from fleet_rlm.domain.progress import FeatureRow, MissionState
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.attempt.runner import AttemptRunner
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.runtime.model import budget


class WorkerPool:
    def __init__(
        self, context: MissionContext, mission_state: MissionState, wake: threading.Event, machine: str | None = None
    ) -> None:
        """`wake` is set whenever a worker ends. `machine` names a process that does not coordinate the mission."""
        self._context, self._wake, self._machine = context, wake, machine
        self._budget = budget.Budget(context.config.limits, mission_state)
        self._runners: dict[AttemptRunner, Future[None]] = {}

    def __len__(self) -> int:
        return len(self._runners)

    def has(self, row: FeatureRow) -> bool:
        return any(runner.lease.holds(row) for runner in self._runners)

    def start_next(self) -> bool:
        """Start a worker on the next feature, if there is one that this process may take."""
        context = self._context
        with context.store.edit(context.mission) as tx:
            mission_state = tx.state
            if (
                mission_state.status != "running"
                or tx.config != context.config
                or budget.spent(context.config.limits, mission_state)
            ):
                return False
            if not context.mirror.has(mission_state.tip) or not (
                lease := leases.take(tx, context.process, self._machine)
            ):
                return False
        runner = AttemptRunner(context, lease, self._budget)
        self._runners[runner] = in_background(lambda: self._work(runner))
        self._runners[runner].add_done_callback(lambda _: self._wake.set())
        return True

    def reap(self) -> None:
        """Raises what ended a worker, unless that concerns no other."""
        for runner in [it for it, future in self._runners.items() if future.done()]:
            with suppress(Interrupted, Superseded, BudgetSpent):
                self._runners.pop(runner).result()

    def check(self, mission_state: MissionState, held: list[FeatureRow], now: float) -> None:
        """Stop the workers that have lost their claim or their time, and share any hold that the provider asks for."""
        self._budget.observe(mission_state)
        for runner in self._runners:
            if runner.is_overdue or not any(map(runner.lease.holds, held)):
                runner.stop.set()
        rate_limiter, theirs = self._context.models.rate_limiter, mission_state.hold_until - now
        if theirs > rate_limiter.held_for + 0.5:
            rate_limiter.hold(theirs)
        elif rate_limiter.held_for > max(theirs, 0) + 0.5:
            with self._context.store.edit(self._context.mission) as tx:
                tx.update(hold_until=tx.now + rate_limiter.held_for)

    def close(self) -> None:
        for runner in self._runners:
            runner.stop.set()
        wait(self._runners.values())
        self._runners.clear()

    def _work(self, runner: AttemptRunner) -> None:
        try:
            runner.work()
        except BaseException:
            # Should the database be what failed, the claim ends with this process's presence.
            with suppress(FleetError, Superseded), runner.lease.edit(self._context.store) as (tx, row):
                leases.release(tx, row)
            raise
        finally:
            self._budget.release(runner.lease.feature)
