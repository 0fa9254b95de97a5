"""The coordinator's side of Temporal: it queues attempts and merges for other machines, and a standby for itself.

A dispatch is stored first and queued after, and each tick queues whatever is stored and not yet watched. So a crash
between the two, a takeover and a Temporal that has lost its data all end the same way.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.jobs import Job, JobQueues
from fleet_rlm.domain.progress import FeatureRow, MergeCheck
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.context import Edit
from fleet_rlm.runtime.model import budget

MERGES = "fleet-rlm/merges"
MAX_UNCLAIMED = 32
"""How many attempts may wait in Temporal. The others wait in the database, where their order can still change."""


def attempts_queue(model: str | None) -> str:
    return f"fleet-rlm/attempts/{model}"


def coordinators_queue(home: str | None) -> str:
    """Name the queue of the machines with one home, or of all machines."""
    return f"fleet-rlm/coordinators/{home or 'any'}"


def job_of(tx: MissionTransaction, row: FeatureRow | None = None) -> Job:
    """Name the job of a dispatched row, or else that of the mission's coordinator."""
    started_at = int(tx.created_at * 1000)
    if row is None:
        return Job("coordinator", tx.mission, started_at)
    return Job("attempt", tx.mission, started_at, row.id, row.fencing_token)


class TemporalJobs:
    def __init__(self, queues: JobQueues, store: Store) -> None:
        self._queues, self._store = queues, store
        self._watched: dict[Job, Future[None]] = {}
        self._standby: Future[None] | None = None

    def sync(self, tx: MissionTransaction, held: Sequence[FeatureRow]) -> list[FeatureRow]:
        """Start and cancel jobs to match the held rows. Returns the rows that are still held after their job ended."""
        if self._standby is None or self._standby.done():
            self._standby = self._queues.start(coordinators_queue(tx.config.coordinator_home), job_of(tx))
        wanted = {job_of(tx, row): row for row in held if row.is_dispatched}
        self.cancel_others(tx, held)
        for job in wanted.keys() - self._watched.keys():
            self._watched[job] = self._queues.start(attempts_queue(tx.config.model), job)
        return [row for job, row in wanted.items() if self._watched[job].done()]

    def cancel_others(self, tx: MissionTransaction, held: Sequence[FeatureRow]) -> None:
        """Cancel the jobs whose leases have ended."""
        for job in self._watched.keys() - {job_of(tx, row) for row in held}:
            if not self._watched.pop(job).done():
                self._queues.cancel(job)

    def dispatch(self, tx: MissionTransaction, unclaimed: int) -> bool:
        """Store a dispatch for ready features, which the next `sync` queues. Returns whether there was any."""
        rows = [] if budget.spent(tx.config.limits, tx.state) else tx.due("queued", max(0, MAX_UNCLAIMED - unclaimed))
        for row in rows:
            leases.dispatch(tx, row)
        return bool(rows)

    def verify_merge(self, edit: Edit, check: MergeCheck, stop: threading.Event) -> Verdict:
        """Have another machine run the gates on a merge whose commits are shared, and wait for its verdict."""
        with edit() as tx:
            number = (tx.state.merge_check.number if tx.state.merge_check else 0) + 1
            tx.update(merge_check=check.replace(number=number))
        job, running = Job("merge", tx.mission, job_of(tx).started_at, number=number), None
        while not stop.wait(0.1):
            if running is None or running.done():
                running = self._queues.start(MERGES, job)
            with self._store.read(job.mission) as tx:
                stored = tx.state.merge_check
            if stored and stored.number == number and stored.verdict:
                with edit() as tx:
                    tx.update(merge_check=stored.replace(verdict=None, attempts={}, is_over=True))
                return stored.verdict
        self._queues.cancel(job)
        raise Interrupted
