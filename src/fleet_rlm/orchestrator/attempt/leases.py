"""A process's lease on a feature. Every write under a lease checks it first, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import Superseded
from fleet_rlm.domain.jobs import Job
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
    delivery: int = 0
    """Rises each time that Temporal delivers one dispatch again, which ends the lease of the earlier delivery."""

    @property
    def lease(self) -> tuple[str, int, int]:
        return self.feature, self.fencing_token, self.delivery

    def holds(self, row: FeatureRow) -> bool:
        return row.phase == "held" and (row.id, row.fencing_token, row.delivery) == self.lease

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
        leased = row.replace(phase="held", fencing_token=row.fencing_token + 1, is_dispatched=False, delivery=0)
        return _begin(tx, leased, process, machine)
    return None


def dispatch(tx: MissionTransaction, row: FeatureRow) -> None:
    """Lease a feature to whichever machine Temporal gives it to."""
    tx.put(row.replace(phase="held", fencing_token=row.fencing_token + 1, is_dispatched=True, delivery=0))


def claim(tx: MissionTransaction, job: Job, delivery: int, process: str, machine: str) -> AttemptRef:
    """Take a dispatched lease. Raises `Superseded` if it has ended, or if a later delivery has taken it."""
    row = tx.row(job.feature)
    if (row.phase, row.fencing_token) != ("held", job.number) or delivery <= row.delivery:
        raise Superseded
    return _begin(tx, row.replace(delivery=delivery), process, machine)


def _begin(tx: MissionTransaction, row: FeatureRow, process: str, machine: str | None) -> AttemptRef:
    attempt = tx.attempt(row.id, row.state.attempts)
    if not attempt or attempt.outcome:
        start = row.sync.tip if row.sync else tx.state.tip
        tx.checkpoint(
            attempt := Attempt(mission=tx.mission, feature=row.id, number=row.state.attempts + 1, start=start)
        )
    schedule.set_status(tx, row.replace(owner=process), "running", machine=machine, attempts=attempt.number)
    return AttemptRef(tx.mission, row.id, attempt.number, row.fencing_token, row.delivery)


def give_back(tx: MissionTransaction, row: FeatureRow) -> None:
    """Stop working on a feature. A dispatched one stays with Temporal, which delivers it again after a wait."""
    schedule.set_status(tx, row.replace(phase="held" if row.is_dispatched else "queued", owner=None), "pending")


def release(tx: MissionTransaction, row: FeatureRow, reason: str | None = None) -> None:
    """End the lease, so that any worker may go on from the attempt's last checkpoint."""
    schedule.set_status(tx, row.replace(phase="queued", owner=None), "pending", reason)
