"""Stores an attempt as it goes, in order and in a thread of its own, so that the worker seldom waits.

Two waits make a crash cost one model call at most: a reply is stored before the next is asked for, and a step's files
are stored before the next tool runs.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, Pause, SandboxLostError
from fleet_rlm.domain.events import EventData, Replied
from fleet_rlm.domain.step import Reply, Step, Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.runtime.model.budget import Budget, with_call
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.workspace.working_copy import SnapshotError


class Checkpointer:
    def __init__(self, store: Store, lease: leases.Lease, attempt: Attempt, budget: Budget) -> None:
        self._store, self._lease, self._budget = store, lease, budget
        self.stored = attempt
        self.unsaved = ""
        """What git said of files that are not in the checkpoint."""
        self.is_behind = False
        """The sandbox went before the last step's files were saved, and so it did when the step was run again."""
        self._thread = ThreadPoolExecutor(1)
        self._number = 0
        self._fault: Pause | None = None
        self._reply: Future[None] | None = None
        self._step: Future[None] | None = None

    def close(self) -> None:
        self._thread.shutdown()

    def report(self, data: EventData) -> None:
        def write() -> None:
            with self._lease.edit(self._store) as (tx, _):
                tx.log(self._lease.feature, data)

        self._later(write)

    def reply(self, step: int, reply: Reply, attempt: Attempt) -> None:
        def write() -> None:
            self._number = step
            self._count(Replied(step=step, text=reply.text, usage=reply.usage), attempt, reply)
            self._budget.release(self._lease.feature)

        self._reply = self._later(write, always=True)

    def spent(self, usage: Usage, attempt: Attempt) -> None:
        """On a call that a tool made."""
        self._later(lambda: self._count(Replied(step=self._number, text="", usage=usage), attempt, None), always=True)

    def _count(self, event: Replied, attempt: Attempt, pending: Reply | None) -> None:
        """What was spent counts even if the claim has gone."""
        counted = self.stored.replace(usage=attempt.usage, seconds=attempt.seconds)
        counted = counted.replace(pending=pending) if pending and not (self.is_behind or self._fault) else counted
        with self._store.edit(self._lease.mission) as tx:
            tx.state = with_call(tx.state, event.usage)
            tx.log(self._lease.feature, event)
            if self._lease.holds(tx.row(self._lease.feature)):
                tx.checkpoint(counted)
        self.stored = counted
        self._budget.observe(tx.state)

    def step(self, steps: Sequence[Step], attempt: Attempt, session: SandboxSession) -> None:
        def write() -> None:
            try:
                self.unsaved = session.snapshot(quick=True).left_out
            except SnapshotError as error:
                self.unsaved = str(error)
            except SandboxLostError:
                self.is_behind = True
                if self.stored.replayed == len(steps):
                    return
                # The next worker on this attempt runs the step's stored reply again.
                self.stored = self.stored.replace(replayed=len(steps))
                with self._lease.edit(self._store) as (tx, _):
                    tx.checkpoint(self.stored)
                raise Interrupted from None
            whole = attempt.replace(
                snapshot=session.copy.latest, environment=session.environment, log=session.log.entries
            )
            with self._lease.edit(self._store) as (tx, _):
                tx.checkpoint(whole, steps)
            self.stored, self.is_behind = whole, False

        self._step = self._later(write)

    def await_reply(self) -> None:
        self._await(self._reply)

    def await_step(self) -> None:
        self._await(self._step)

    def await_all(self) -> None:
        self._await(self._later(lambda: None))

    def _await(self, job: Future[None] | None) -> None:
        if job:
            job.result()
        if self._fault:
            raise self._fault

    def _later(self, write: Callable[[], None], *, always: bool = False) -> Future[None]:
        def job() -> None:
            try:
                if always or not self._fault:
                    write()
            except Pause as pause:
                self._fault = pause
            except (FleetError, OSError) as error:
                self._fault = Outage(str(error))

        return self._thread.submit(job)
