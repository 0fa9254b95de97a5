"""A process's lease on a feature. Every write under a lease checks it first, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import Superseded
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.orchestrator import schedule


@dataclass(frozen=True)
class AttemptRef:
    """Names one lease on an attempt. It holds only ids, so it can be sent to another machine."""

    mission: str
    feature: str
    number: int
    """The attempt's number."""
    fencing_token: int
    """Rises each time that the feature is dispatched, which ends every earlier lease."""

    def holds(self, row: FeatureRow) -> bool:
        return (row.id, row.phase, row.fencing_token) == (self.feature, "held", self.fencing_token)

    @contextmanager
    def edit(self, store: Store) -> Iterator[tuple[MissionTransaction, FeatureRow]]:
        """Open a transaction under the lease. Raises `Superseded` if the lease has ended."""
        with store.edit(self.mission) as tx:
            if not self.holds(row := tx.row(self.feature)):
                raise Superseded(f"{self.feature} is no longer this process's to work on.")
            yield tx, row


def take(tx: MissionTransaction, process: str, machine: str | None) -> AttemptRef | None:
    """Lease the next feature's unfinished attempt, or a new attempt on the branch as it is now."""
    for row in tx.due("queued", 1):
        attempt = tx.attempt(row.id, row.state.attempts)
        if not attempt or attempt.outcome:
            start = row.sync.tip if row.sync else tx.state.tip
            attempt = Attempt(mission=tx.mission, feature=row.id, number=row.state.attempts + 1, start=start)
            tx.checkpoint(attempt)
        held = row.replace(phase="held", owner=process, fencing_token=row.fencing_token + 1)
        schedule.set_status(tx, held, "running", machine=machine, attempts=attempt.number)
        return AttemptRef(tx.mission, row.id, attempt.number, held.fencing_token)
    return None


def release(tx: MissionTransaction, row: FeatureRow, reason: str | None = None) -> None:
    """End the lease, so that any worker may go on from the attempt's last checkpoint."""
    schedule.set_status(tx, row.replace(phase="queued", owner=None), "pending", reason)
