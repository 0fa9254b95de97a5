"""The loop of the process that runs a mission. All that it knows is in the store, so `resume` is the same code."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from functools import partial

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Superseded
from fleet_rlm.domain.events import EventData, Note
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.progress import FeatureRow, MergeCheck, MissionState
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import clip, count, encodable, printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator import outcomes, schedule
from fleet_rlm.orchestrator.attempt import leases, reservations
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.dispatch.pool import WorkerPool
from fleet_rlm.orchestrator.dispatch.protocol import MakeDispatcher
from fleet_rlm.orchestrator.dispatch.sharing import Sharing
from fleet_rlm.orchestrator.dispatch.temporal import MAX_UNCLAIMED, TemporalJobs
from fleet_rlm.orchestrator.merge import landing, queue
from fleet_rlm.orchestrator.review import scheduling
from fleet_rlm.runtime.model import budget

POLL = 0.25
"""Seconds between reads of what other processes have done."""
MAX_DIFF = 40_000
_WILL_WAIT = "A change that these tests may bear on will wait for your review, and one `accept` covers the mission."


class Coordinator:
    def __init__(
        self,
        context: MissionContext,
        stop: threading.Event,
        will_answer: Callable[[Question], bool],
        slots: int,
        temporal: TemporalJobs | None,
    ) -> None:
        """While `will_answer` holds for an open question, the loop waits for that answer rather than end.

        It runs up to `slots` attempts in this process, and gives the others to `temporal`.
        """
        self._slots, self._temporal, self._sharing = slots, temporal, Sharing(context, self._edit)
        self._context, self._stop, self._will_answer = context, stop, will_answer
        self._repository = context.mirror.repository
        self._identity = context.config.identity or self._repository.identity()
        self._wake, self._ending = threading.Event(), threading.Event()
        self._merging: Future[None] | None = None
        self._uploading: Future[None] | None = None
        self._batch_since: float | None = None
        self._unsaved_seconds, self._counted_at = 0.0, time.monotonic()

    def run(self, make_dispatcher: MakeDispatcher) -> None:
        """Run until the mission has ended or has to wait, and store that. Raises a `Pause` or `FleetError`.

        It also returns, with the mission still running, once its config has changed, as its base does in a sync.
        """
        with self._context.store.read(self._context.mission) as tx:
            has_work = any(not row.review_spec for phase in ("queued", "held") for row in tx.due(phase))
        state, pool = tx.state, WorkerPool(self._context, make_dispatcher(self._context, self._wake))
        early_check = in_background(lambda: self._check_the_base(state)) if has_work else None
        try:
            with closing(pool.dispatcher):
                while self._tick(pool):
                    self._wake.wait(POLL)
                    self._wake.clear()
        finally:
            self._ending.set()
            wait([job for job in (self._merging, self._uploading, early_check) if job])

    def _check_the_base(self, state: MissionState) -> None:
        """Report at once which tests cannot run, while the workers begin. Their verdicts then use the same run."""
        verifier = self._context.verifier.stopped_by(self._ending, self._report)
        with suppress(FleetError, OSError, Pause):  # The first worker meets the same fault, and reports it.
            for obstacle in verifier.obstacles(state.tip, self._report):
                if not set(obstacle.tests) <= set(state.accepted_unrunnable):
                    self._report(Note(text=encodable(f"{obstacle.message} {_WILL_WAIT}")))

    def _tick(self, pool: WorkerPool) -> bool:
        """Do all that is due. Return False once the mission has ended or has to wait."""
        context = self._context
        pool.reap()
        self._merging, self._uploading = _unless_done(self._merging), _unless_done(self._uploading)
        with context.store.read(context.mission) as tx:
            self._check_owner(tx)
            held, ended, ready = tx.due("held"), tx.due("ended"), tx.due("queued", 1)
            verified = [] if self._merging else tx.due("landing", queue.MAX_BATCH)
            alive = tx.alive(row.owner for row in held if row.owner != context.process)
            reviews = self._due_reviews(tx)
        if tx.config != context.config and not self._merging:
            with self._edit() as tx:
                self._save_time(tx)
            return False
        state, busy = tx.state, bool(held or ended or verified or self._merging or pool.running)
        self._count_time(state, busy=busy)
        pool.sync(state, held, tx.now)
        own = [row for row in held if not (row.is_dispatched and self._temporal)]
        orphans = [row for row in own if row.owner not in alive and not any(ref.holds(row) for ref in pool.running)]
        for row in [*orphans, *(self._temporal.sync(tx, held) if self._temporal else ())]:
            self._release(row, "The process that worked on it is gone." if row.owner else None)
        for row in ended:
            self._settle(row)
        for group in reviews:
            with self._edit() as tx:
                scheduling.advance(tx, group, context.mirror)
        # Before any attempt starts, so that the next worker starts on what has just been verified.
        if ended or reviews or (verified and self._merge(state, verified, held)):
            self._wake.set()
            return True
        is_unshared = context.config.portable and not self._uploading and not self._sharing.has(*state.tips)
        if is_unshared and (self._temporal or context.store.has_workers()):
            self._uploading = self._in_background(lambda: self._sharing.share(*state.tips))
        while ready and len(pool.running) < self._slots and pool.start_next():
            busy = True
        if self._temporal and self._dispatch(self._temporal, state, pool, held, has_ready=bool(ready)):
            self._wake.set()
            return True
        return busy or not self._conclude()

    def _dispatch(
        self,
        temporal: TemporalJobs,
        state: MissionState,
        pool: WorkerPool,
        held: list[FeatureRow],
        *,
        has_ready: bool,
    ) -> bool:
        """Give ready features to Temporal, or take back unclaimed ones: for a free slot here, or for a spent budget."""
        unclaimed = [row for row in held if row.is_dispatched and not row.owner]
        is_spent, free = budget.spent(self._context.config.limits, state), self._slots - len(pool.running)
        if is_spent or free > 0:
            for row in (taken_back := unclaimed if is_spent else unclaimed[:free]):
                self._release(row)
            return bool(taken_back)
        if not has_ready or len(unclaimed) >= MAX_UNCLAIMED:
            return False
        with self._edit() as tx:
            return temporal.dispatch(tx, len(unclaimed))

    def _due_reviews(self, tx: MissionTransaction) -> list[str]:
        return [] if tx.config.review == "off" else tx.groups_ready_for_review()

    def _check_owner(self, tx: MissionTransaction) -> None:
        if tx.state.runner != self._context.process:
            raise Superseded("Another process has taken over the mission.")

    @contextmanager
    def _edit(self) -> Iterator[MissionTransaction]:
        with self._context.store.edit(self._context.mission) as tx:
            self._check_owner(tx)
            yield tx

    def _in_background(self, job: Callable[[], None]) -> Future[None]:
        future = in_background(job)
        future.add_done_callback(lambda _: self._wake.set())
        return future

    def _count_time(self, state: MissionState, *, busy: bool) -> None:
        """Count the time that the mission works, but not a wait for a person. Raises a `Pause` if it must stop."""
        now, minutes = time.monotonic(), self._context.config.limits.max_minutes
        if busy:
            self._unsaved_seconds += now - self._counted_at
        self._counted_at = now
        is_over = busy and minutes is not None and state.seconds + self._unsaved_seconds >= minutes * 60
        if is_over or self._unsaved_seconds > 5 or self._stop.is_set():
            with self._edit() as tx:
                self._save_time(tx)
            if self._stop.is_set():
                raise Interrupted
            if is_over:
                raise BudgetSpent(budget.spent(tx.config.limits, tx.state))

    def _save_time(self, tx: MissionTransaction) -> None:
        tx.update(seconds=tx.state.seconds + self._unsaved_seconds)
        self._unsaved_seconds = 0

    def _release(self, row: FeatureRow, reason: str | None = None) -> None:
        with self._edit() as tx:
            if tx.row(row.id) == row:
                leases.release(tx, row, reason)
                self._wake.set()

    def _settle(self, row: FeatureRow, attempt: Attempt | None = None) -> None:
        """Act on the outcome of the row's stored attempt, or of `attempt`, which is that one with a new outcome."""
        if attempt is None:
            with self._context.store.read(self._context.mission) as tx:
                attempt = tx.attempt(row.id, row.state.attempts)
        assert attempt and attempt.outcome
        result, kept, diff = attempt.outcome.result, None, ""
        if result not in ("accepted", "asked") and not row.review_spec:
            kept = landing.save_unlanded(self._repository, attempt, row.position)
        if result == "needs-review" and attempt.snapshot:
            head = self._context.mirror.commit(attempt.snapshot, attempt.start)
            diff = clip(printable(self._context.mirror.git("diff", "--stat", "--patch", attempt.start, head)), MAX_DIFF)
        with self._edit() as tx:
            if tx.row(row.id) == row:
                tx.checkpoint(attempt)
                row = row.replace(state=row.state.replace(unlanded=kept or row.state.unlanded))
                outcomes.settle(tx, row, attempt.outcome, diff)

    def _merge(self, state: MissionState, rows: list[FeatureRow], held: list[FeatureRow]) -> bool:
        """Return True if a change landed at once. A batch that needs a test run goes on in the background."""
        if (row := rows[0]).sync:  # It ranks above every feature.
            self._merging = self._in_background(lambda: self._sync(row))
            return False
        with self._context.store.read(self._context.mission) as tx:
            candidates = queue.read_changes(tx, {row.id: row.state.attempts for row in rows})
        by_id = {row.id: row for row in rows}
        if ready := [change for change in candidates if change.is_verified_on(state.tip)]:
            self._land(state, ready[:1], by_id)
        elif not (held and self._waits_for_a_fuller_batch()):
            self._batch_since = None
            self._merging = self._in_background(lambda: self._land(state, candidates, by_id))
        return bool(ready)

    def _sync(self, row: FeatureRow) -> None:
        from fleet_rlm.orchestrator.merge.sync import SyncStep  # The verifier's rules load slowly.

        assert row.sync
        verifier = self._context.verifier_at(row.sync.onto).stopped_by(self._ending, self._report)
        with self._context.store.read(self._context.mission) as tx:
            step = SyncStep(tx, row, verifier, self._edit, self._report, self._keep)
        step.run()

    def _waits_for_a_fuller_batch(self) -> bool:
        """Return whether to wait for changes that are being verified, so that one run of the suite serves them too."""
        self._batch_since = self._batch_since or time.monotonic()
        return time.monotonic() - self._batch_since < self._context.verifier.under_way.seconds_worth_waiting()

    def _land(self, state: MissionState, candidates: list[queue.QueuedChange], rows: dict[str, FeatureRow]) -> None:
        verifier = self._context.verifier.stopped_by(self._ending, self._report)
        verify: queue.Verify = partial(queue.verify, verifier, state.acceptance, self._report)
        if self._temporal and not self._slots:
            verify = self._verify_elsewhere
        batch = queue.merge(self._context.mirror, verify, state.tip, candidates, self._identity, self._report)
        if batch.commits:
            self._keep(list(batch.commits.values())[-1], state.tip)
            with self._edit() as tx:
                if any(tx.row(id_) != rows[id_] for id_ in batch.commits):
                    return  # A person has skipped one of them meanwhile.
                for row in (rows[id_] for id_ in batch.commits):
                    if batch.verdict and (verdict := row.state.verdict) and verdict.is_partial:
                        tx.put(row.replace(state=row.state.replace(verdict=verdict.completed_by(batch.verdict))))
                tx.update(landing=batch.commits)
            with self._edit() as tx:
                landing.move(self._repository, tx)
        for attempt in batch.conflicts:
            self._settle(rows[attempt.feature], attempt)

    def _verify_elsewhere(self, tip: str, head: str, changes: Sequence[queue.QueuedChange]) -> Verdict:
        assert self._temporal
        self._sharing.share(tip, head)
        attempts = {change.attempt.feature: change.attempt.number for change in changes}
        return self._temporal.verify_merge(self._edit, MergeCheck(tip=tip, head=head, attempts=attempts), self._ending)

    def _keep(self, commit: str, since: str) -> None:
        """Put new commits into the repository, and into the database too where another machine may take over."""
        self._repository.receive(self._context.mirror.pack(commit, since))
        if self._temporal:
            self._sharing.share(commit)

    def _report(self, data: EventData) -> None:
        with self._edit() as tx:
            tx.log(None, data)

    def _conclude(self) -> bool:
        """End or pause the mission if nothing is left to do. That is checked under the lock, to miss no answer."""
        with self._edit() as tx:
            if tx.state.reserved:
                reservations.count_lost_calls(tx)
            spent, ready = budget.spent(tx.config.limits, tx.state), tx.due("queued", 1)
            if (ready and not spent) or schedule.has_work_under_way(tx) or self._due_reviews(tx):
                return False
            questions = schedule.open_questions(tx)
            if any(map(self._will_answer, questions)):
                return False
            self._save_time(tx)
            if ready or questions:
                waiting = f"{count(len(questions), 'question')} for you."
                schedule.set_mission_status(tx, "waiting", spent if ready else waiting)
            else:
                failed = schedule.failed_rows(tx)
                reason = next((f"{row.id}: {row.state.reason}" for row in failed if row.review_spec), None)
                schedule.set_mission_status(tx, "failed" if failed else "completed", reason)
            return True


def _unless_done(future: Future[None] | None) -> Future[None] | None:
    """Return a job that still runs, and otherwise None. If the job has failed, raise its error."""
    return future.result() if future and future.done() else future
