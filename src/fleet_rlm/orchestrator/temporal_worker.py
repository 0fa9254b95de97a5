"""`fleet-rlm worker` under Temporal: it runs attempts and merges, and takes over from a coordinator that is lost."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import (
    BudgetSpent,
    ConflictError,
    FleetError,
    Interrupted,
    NotFoundError,
    Outage,
    Superseded,
)
from fleet_rlm.domain.events import EventData, Note, Notify
from fleet_rlm.domain.jobs import Job, JobQueues
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable, one_line
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.attempt.runner import run_attempt
from fleet_rlm.orchestrator.background import MAX_MISSIONS
from fleet_rlm.orchestrator.dispatch import temporal
from fleet_rlm.orchestrator.dispatch.joining_machine import JoinedMission
from fleet_rlm.orchestrator.dispatch.pool import share_rate_limit
from fleet_rlm.orchestrator.merge import queue
from fleet_rlm.orchestrator.runner import MissionRunner
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.session.idle_sandboxes import SECONDS as IDLE_SECONDS

_POLL = 1
_MERGE_SLOTS = 2


class TemporalWorker:
    def __init__(self, app: AppContext, store: Store, slots: int, say: Notify) -> None:
        self._app, self._store, self._slots, self._say = app, store, slots, say
        self._name, self._model = encodable(socket.gethostname()), Endpoint.of(app.settings).model
        self._process, self._lock, self._joining = "", threading.Lock(), threading.Lock()
        self._joined: dict[JoinedMission, float] = {}
        """Each mission's mirror, with the time of its last use."""
        self._users: Counter[JoinedMission] = Counter()
        self._queues: JobQueues | None = None
        self._standbys: dict[Job, Future[None]] = {}
        self._reported: set[tuple[str, str]] = set()

    def serve(self, stop: threading.Event) -> None:
        logging.getLogger("temporalio").addHandler(logging.NullHandler())  # We report each fault in our own words.
        slots = {
            temporal.attempts_queue(self._model): self._slots,
            temporal.MERGES: _MERGE_SLOTS,
            temporal.coordinators_queue(self._app.home_id): MAX_MISSIONS,
            temporal.coordinators_queue(None): MAX_MISSIONS,
        }
        with (
            self._store.process_lease(worker=True) as self._process,
            closing(self),
            closing(self._app.job_queues()) as self._queues,
        ):
            serving = [self._queues.serve(name, number, self._handle) for name, number in slots.items()]
            self._say(f"{self._name} takes up to {self._slots} attempts at once, with {self._model}, from Temporal.")
            swept_at = time.monotonic()
            while not stop.wait(_POLL):
                for failed in (future for future in serving if future.done()):
                    failed.result()
                with suppress(FleetError):  # Each job meets a lost database by itself.
                    self._maintain_joined()
                    if time.monotonic() - swept_at > self._app.settings.lease_seconds:
                        swept_at = time.monotonic()
                        self._queue_standbys(self._queues)

    def close(self) -> None:
        for joined in self._joined:
            joined.close()

    def _maintain_joined(self) -> None:
        """Share a provider's rate limit with the missions that are worked on, and leave those that are not."""
        with self._lock:
            unused = [joined for joined, last in self._joined.items() if time.monotonic() - last > IDLE_SECONDS]
            for joined in (joined for joined in unused if not self._users[joined]):
                del self._joined[joined], self._users[joined]
                joined.close()
            active = list(+self._users)
        for joined in active:
            with self._store.read(joined.context.mission) as tx:
                state = tx.state
            share_rate_limit(joined.context, state, tx.now)

    def _queue_standbys(self, queues: JobQueues) -> None:
        """Queue a standby for missions whose coordinator was lost before it could."""
        for mission in self._store.ids("running"):
            with self._store.read(mission) as tx:
                is_lost = tx.config.supervised and not status.is_running(tx)
            if is_lost and ((job := temporal.job_of(tx)) not in self._standbys or self._standbys[job].done()):
                self._standbys[job] = queues.start(temporal.coordinators_queue(tx.config.coordinator_home), job)

    def _handle(self, job: Job, delivery: int, stop: threading.Event) -> None:
        try:
            with suppress(Superseded, BudgetSpent, NotFoundError):
                handlers = {"attempt": self._attempt, "merge": self._merge, "coordinator": self._stand_by}
                handlers[job.kind](job, delivery, stop)
        except (FleetError, Outage, OSError) as error:
            self._report(job, str(error))
            raise
        except Exception as error:
            cause = one_line(f"{type(error).__name__}: {error}", 300)
            self._report(job, f"{cause}\nCheck that all machines have the same version of fleet-rlm.")
            raise

    def _report(self, job: Job, cause: str) -> None:
        """Say once why this machine could not do a job. Temporal delivers it again, here or elsewhere."""
        if (job.mission, cause) not in self._reported:
            self._reported.add((job.mission, cause))
            self._say(text := encodable(f"{self._name} hands back work on mission {job.mission}. {cause}"))
            with suppress(FleetError, ValueError), self._store.edit(job.mission) as tx:
                tx.log(None, Note(text=text))

    def _read(self, job: Job) -> MissionTransaction:
        """Read the job's mission. Raises `Superseded` unless that is running."""
        with self._store.read(job.mission) as tx:
            if tx.state.status != "running" or temporal.job_of(tx).started_at != job.started_at:
                raise Superseded
        return tx

    @contextmanager
    def _join(self, job: Job, stop: threading.Event) -> Iterator[JoinedMission]:
        while not (tx := self._read(job)).state.setup_file:
            _wait(stop)
        with self._joining:
            with self._lock:
                mine = (other for other in self._joined if other.context.mission == job.mission)
                if joined := next((other for other in mine if other.is_current(tx)), None):
                    self._joined[joined] = time.monotonic()
            if not joined:
                joined = JoinedMission(self._app, self._store, tx, self._process)
                self._say(f"Joined mission {job.mission}.")
            with self._lock:
                self._joined[joined], self._users[joined] = time.monotonic(), self._users[joined] + 1
        try:
            yield joined
        finally:
            with self._lock:
                self._joined[joined], self._users[joined] = time.monotonic(), self._users[joined] - 1

    def _attempt(self, job: Job, delivery: int, stop: threading.Event) -> None:
        with self._join(job, stop) as joined:
            joined.context.models.check()
            while not (ref := self._claim(job, delivery, joined)):
                _wait(stop, 0.1)
            run_attempt(joined.context, ref, stop)

    def _claim(self, job: Job, delivery: int, joined: JoinedMission) -> leases.AttemptRef | None:
        """Take the lease once this machine has the commits that the attempt may start on."""
        if joined.fetch(*self._read(job).state.tips):
            with self._store.edit(job.mission) as tx:
                if not joined.is_current(tx):
                    raise Superseded
                if joined.has(*tx.state.tips):
                    return leases.claim(tx, job, delivery, self._process, self._name)
        return None

    def _merge(self, job: Job, delivery: int, stop: threading.Event) -> None:
        @contextmanager
        def edit() -> Iterator[MissionTransaction]:
            with self._store.edit(job.mission) as tx:
                if not (now := tx.state.merge_check) or now.number != job.number or now.verdict or now.is_over:
                    raise Superseded
                yield tx

        def report(data: EventData) -> None:
            with edit() as tx:
                tx.log(None, data)

        with self._join(job, stop) as joined:
            with edit() as tx:
                check, acceptance = tx.state.merge_check, tx.state.acceptance
                assert check
                changes = queue.read_changes(tx, check.attempts)
            while not joined.fetch(check.tip, check.head):
                _wait(stop)
            verifier = joined.context.verifier.stopped_by(stop, report)
            verdict = queue.verify(verifier, acceptance, report, check.tip, check.head, changes)
            with edit() as tx:
                tx.update(merge_check=check.replace(verdict=verdict))

    def _stand_by(self, job: Job, delivery: int, stop: threading.Event) -> None:
        """Wait for as long as another process coordinates the mission, and then go on in its place."""
        while True:
            with self._store.read(job.mission) as tx:
                is_needed = not status.is_running(tx)
            if tx.state.status != "running" or not tx.config.supervised or temporal.job_of(tx) != job:
                return
            if is_needed:
                self._say(f"Coordinating mission {job.mission}.")
                runner = MissionRunner(self._app, self._store, job.mission, None, None, stop=stop, queues=self._queues)
                with suppress(ConflictError):  # Another process was quicker.
                    runner.take_over(self._name)
            _wait(stop, min(_POLL, self._app.settings.lease_seconds / 10))


def _wait(stop: threading.Event, seconds: float = _POLL) -> None:
    if stop.wait(seconds):
        raise Interrupted
