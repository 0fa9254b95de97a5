"""A process's hold on a feature. Every write under it checks it first, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import Superseded
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.orchestrator import schedule


@dataclass(frozen=True)
class Lease:
    mission: str
    feature: str
    number: int
    """Of the attempt."""
    fencing_token: int

    def holds(self, row: FeatureRow) -> bool:
        return (row.id, row.phase, row.fencing_token) == (self.feature, "held", self.fencing_token)

    @contextmanager
    def edit(self, store: Store) -> Iterator[tuple[MissionTransaction, FeatureRow]]:
        with store.edit(self.mission) as tx:
            if not self.holds(row := tx.row(self.feature)):
                raise Superseded(f"{self.feature} is no longer this process's to work on.")
            yield tx, row


def take(tx: MissionTransaction, process: str, machine: str | None) -> Lease | None:
    """The next feature's unfinished attempt, or a new one on the branch as it is now."""
    for row in tx.due("queued", 1):
        attempt = tx.attempt(row.id, row.state.attempts)
        if not attempt or attempt.outcome:
            number = row.state.attempts + 1
            attempt = Attempt(mission=tx.mission, feature=row.id, number=number, start=tx.state.tip)
            tx.checkpoint(attempt)
        held = row.replace(phase="held", owner=process, fencing_token=row.fencing_token + 1)
        schedule.set_status(tx, held, "running", machine=machine, attempts=attempt.number)
        return Lease(tx.mission, row.id, attempt.number, held.fencing_token)
    return None


def release(tx: MissionTransaction, row: FeatureRow, reason: str | None = None) -> None:
    """Any worker may go on from the attempt's last checkpoint."""
    schedule.set_status(tx, row.replace(phase="queued", owner=None), "pending", reason)
