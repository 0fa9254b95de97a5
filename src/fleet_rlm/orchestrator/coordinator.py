"""The loop of the process that runs a mission. All that it knows is in the store, so `resume` is the same code."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Superseded
from fleet_rlm.domain.events import EventData, Note
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.progress import FeatureRow, MissionState
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import clip, count, encodable, printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.dispatch.threads import WorkerPool
from fleet_rlm.orchestrator.merge import landing, queue
from fleet_rlm.orchestrator.review import scheduling
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model import budget
from fleet_rlm.workspace import bundles

POLL = 0.25
"""Seconds between looks at what other processes have done."""
MAX_DIFF = 40_000
_WILL_WAIT = "A change that these tests may bear on will wait for your review, and one `accept` covers the mission."


class Coordinator:
    def __init__(self, context: MissionContext, stop: threading.Event, will_answer: Callable[[Question], bool]) -> None:
        """While `will_answer` holds for an open question, the loop waits for that answer rather than end."""
        self._context, self._stop, self._will_answer = context, stop, will_answer
        self._repository = context.mirror.repository
        self._identity = self._repository.identity()
        self._wake, self._ending = threading.Event(), threading.Event()
        self._merging: Future[None] | None = None
        self._sharing: Future[None] | None = None
        self._unbilled, self._looked = 0.0, time.monotonic()

    def run(self) -> None:
        """Until the mission has ended or has to wait, which is then stored. Raises a `Pause` or `FleetError`."""
        with self._context.store.read(self._context.mission) as tx:
            pool = WorkerPool(self._context, tx.state, self._wake)
            has_work = any(not row.review_spec for phase in ("queued", "held") for row in tx.due(phase))
        mission_state = tx.state
        early_check = in_background(lambda: self._check_the_base(mission_state)) if has_work else None
        try:
            with closing(pool):
                while self._round(pool):
                    self._wake.wait(POLL)
                    self._wake.clear()
        finally:
            self._ending.set()
            wait([it for it in (self._merging, self._sharing, early_check) if it])

    def _check_the_base(self, mission_state: MissionState) -> None:
        """Says at once which tests cannot run, while the workers begin. Their verdicts then use the same run."""
        verifier = self._context.verifier.stopped_by(self._ending, self._report)
        with suppress(FleetError, OSError, Pause):  # The first worker meets the same fault, and reports it.
            for obstacle in verifier.obstacles(mission_state.tip, self._report):
                if not set(obstacle.tests) <= set(mission_state.accepted_unrunnable):
                    self._report(Note(text=encodable(f"{obstacle.message} {_WILL_WAIT}")))

    def _round(self, pool: WorkerPool) -> bool:
        context = self._context
        pool.reap()
        self._merging, self._sharing = _unless_done(self._merging), _unless_done(self._sharing)
        with context.store.read(context.mission) as tx:
            self._check(tx)
            held, ended, ready = tx.due("held"), tx.due("ended"), tx.due("queued", 1)
            verified = [] if self._merging else tx.due("landing", queue.MAX_BATCH)
            alive = tx.alive(it.owner for it in held if it.owner != context.process)
            quiet = self._quiet(tx)
        mission_state, busy = tx.state, bool(held or ended or verified or self._merging or pool)
        self._keep_time(mission_state, busy=busy)
        pool.check(mission_state, held, tx.now)
        self._take_back([it for it in held if it.owner not in alive and not pool.has(it)])
        for row in ended:
            self._settle(row)
        for group in quiet:
            with self._edit() as tx:
                scheduling.advance(tx, group, context.mirror)
        # Before any hiring, so that the next worker starts on what has just been verified.
        if ended or quiet or (verified and self._merge(mission_state.tip, verified)):
            self._wake.set()
            return True
        if (
            mission_state.shared != mission_state.tip
            and context.config.portable
            and not self._sharing
            and context.store.has_workers()
        ):
            self._sharing = self._in_background(lambda: self._share(mission_state))
        while ready and len(pool) < context.config.limits.workers and pool.start_next():
            busy = True
        return busy or not self._conclude()

    def _quiet(self, tx: MissionTransaction) -> list[str]:
        return [] if tx.config.review == "off" else tx.groups_ready_for_review()

    def _check(self, tx: MissionTransaction) -> None:
        if tx.state.runner != self._context.process:
            raise Superseded("Another process has taken over the mission.")

    @contextmanager
    def _edit(self) -> Iterator[MissionTransaction]:
        with self._context.store.edit(self._context.mission) as tx:
            self._check(tx)
            yield tx

    def _in_background(self, job: Callable[[], None]) -> Future[None]:
        future = in_background(job)
        future.add_done_callback(lambda _: self._wake.set())
        return future

    def _keep_time(self, mission_state: MissionState, *, busy: bool) -> None:
        """Time spent waiting for a person is not counted."""
        now, minutes = time.monotonic(), self._context.config.limits.max_minutes
        self._unbilled, self._looked = self._unbilled + (now - self._looked) * busy, now
        is_over = busy and minutes is not None and mission_state.seconds + self._unbilled >= minutes * 60
        if is_over or self._unbilled > 5 or self._stop.is_set():
            with self._edit() as tx:
                self._bill(tx)
            if self._stop.is_set():
                raise Interrupted
            if is_over:
                raise BudgetSpent(budget.spent(tx.config.limits, tx.state))

    def _bill(self, tx: MissionTransaction) -> None:
        tx.update(seconds=tx.state.seconds + self._unbilled)
        self._unbilled = 0

    def _take_back(self, orphans: list[FeatureRow]) -> None:
        for orphan in orphans:
            with self._edit() as tx:
                if tx.row(orphan.id) == orphan:
                    leases.release(tx, orphan, "The process that worked on it is gone.")
                    self._wake.set()

    def _settle(self, row: FeatureRow, attempt: Attempt | None = None) -> None:
        """For the track's stored attempt, or for that attempt with a new outcome."""
        if attempt is None:
            with self._context.store.read(self._context.mission) as tx:
                attempt = tx.attempt(row.id, row.state.attempts)
        assert attempt and attempt.outcome
        result, kept, diff = attempt.outcome.result, None, ""
        if result not in ("accepted", "asked") and not row.review_spec:
            kept = landing.keep(self._repository, attempt, row.position)
        if result == "needs-review" and attempt.snapshot:
            head = self._context.mirror.commit(attempt.snapshot, attempt.start)
            diff = clip(printable(self._context.mirror.git("diff", "--stat", "--patch", attempt.start, head)), MAX_DIFF)
        with self._edit() as tx:
            if tx.row(row.id) == row:
                tx.checkpoint(attempt)
                state = row.state.replace(unlanded=kept or row.state.unlanded)
                outcomes.settle(tx, row.replace(state=state), attempt.outcome, diff)

    def _merge(self, tip: str, rows: list[FeatureRow]) -> bool:
        """True if something landed at once. A batch that needs a test run goes on in the background."""
        with self._context.store.read(self._context.mission) as tx:
            attempts = [tx.attempt(it.id, it.state.attempts) for it in rows]
            candidates = [queue.QueuedChange(tx.spec(it.feature), it) for it in attempts if it]
        by_id = {row.id: row for row in rows}
        if on_the_tip := [it for it in candidates if it.attempt.start == tip]:
            self._land(tip, on_the_tip[:1], by_id)
        else:
            self._merging = self._in_background(lambda: self._land(tip, candidates, by_id))
        return bool(on_the_tip)

    def _land(self, tip: str, candidates: list[queue.QueuedChange], rows: dict[str, FeatureRow]) -> None:
        verifier = self._context.verifier.stopped_by(self._ending, self._report)
        batch = queue.merge(verifier, tip, candidates, self._identity, self._report)
        if batch.commits:
            self._repository.receive(self._context.mirror.pack(list(batch.commits.values())[-1], tip))
            with self._edit() as tx:
                if any(tx.row(id_) != rows[id_] for id_ in batch.commits):
                    return  # A person has skipped one of them meanwhile.
                tx.update(landing=batch.commits)
            with self._edit() as tx:
                landing.move(self._repository, tx)
        for attempt in batch.conflicts:
            self._settle(rows[attempt.feature], attempt)

    def _report(self, data: EventData) -> None:
        with self._edit() as tx:
            tx.log(None, data)

    def _share(self, mission_state: MissionState) -> None:
        for number, part in enumerate(bundles.export(self._context.mirror, mission_state.tip, mission_state.shared)):
            if self._ending.is_set():
                return
            with self._edit() as tx:
                tx.add_part(mission_state.bundles, number, part)
        with self._edit() as tx:
            tx.update(shared=mission_state.tip, bundles=mission_state.bundles + 1)

    def _conclude(self) -> bool:
        """Under the lock, so that an answer that comes just now is not missed."""
        with self._edit() as tx:
            spent, ready = budget.spent(tx.config.limits, tx.state), tx.due("queued", 1)
            if (ready and not spent) or any(tx.due(phase, 1) for phase in ("held", "ended", "landing")):
                return False
            if self._quiet(tx):
                return False
            questions = [it.question for it in tx.due("asking") if it.question]
            if any(map(self._will_answer, questions)):
                return False
            self._bill(tx)
            if ready or questions:
                waiting = f"{count(len(questions), 'question')} for you."
                status.change(tx, "waiting", spent if ready else waiting)
            else:
                failed = [it for it in tx.due("closed") if it.state.status == "failed"]
                reason = next((f"{it.id}: {it.state.reason}" for it in failed if it.review_spec), None)
                status.change(tx, "failed" if failed else "completed", reason)
            return True


def _unless_done(future: Future[None] | None) -> Future[None] | None:
    return future.result() if future and future.done() else future
