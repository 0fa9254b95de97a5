"""Leases a mission's features for one process, and hands their attempts to a dispatcher."""

from fleet_rlm.domain.progress import FeatureRow, MissionState
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.dispatch.protocol import Dispatcher
from fleet_rlm.runtime.model import budget


class WorkerPool:
    def __init__(self, context: MissionContext, dispatcher: Dispatcher, machine: str | None = None) -> None:
        """`machine` names a process that does not coordinate the mission."""
        self._context, self.dispatcher, self._machine = context, dispatcher, machine
        self.running: list[leases.AttemptRef] = []

    def start_next(self) -> bool:
        """Start an attempt at the next feature. Return False if there is none that this process may take."""
        context = self._context
        with context.store.edit(context.mission) as tx:
            if tx.state.status != "running" or tx.config != context.config or budget.spent(tx.config.limits, tx.state):
                return False
            has_commits = all(map(context.mirror.has, (tx.state.tip, *tx.state.other_tips)))
            if not (has_commits and (attempt := leases.take(tx, context.process, self._machine))):
                return False
        self.dispatcher.start(attempt)
        self.running.append(attempt)
        return True

    def reap(self) -> None:
        """Forget the attempts that have ended. Raises a fault of theirs that concerns the mission."""
        self.running = self.dispatcher.poll()

    def sync(self, state: MissionState, held: list[FeatureRow], now: float) -> None:
        """Cancel attempts that have lost their lease, and share spending and rate limits with other processes."""
        self._context.budget.observe(state)
        for attempt in self.running:
            if not any(map(attempt.holds, held)):
                self.dispatcher.cancel(attempt)
        rate_limiter, stored_hold = self._context.models.rate_limiter, state.hold_until - now
        if stored_hold > rate_limiter.held_for + 0.5:
            rate_limiter.hold(stored_hold)
        elif rate_limiter.held_for > max(stored_hold, 0) + 0.5:
            with self._context.store.edit(self._context.mission) as tx:
                tx.update(hold_until=tx.now + rate_limiter.held_for)
