"""The loop of the process that runs a mission. All that it knows is in the store, so `resume` is the same code."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Superseded
from fleet_rlm.domain.events import Happening, Note
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.progress import Standing, Track
from fleet_rlm.domain.store import Ledger
from fleet_rlm.domain.text import clip, count, encodable, printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import budget, claims, landing, merge_queue, reviews, rulings, status
from fleet_rlm.orchestrator.crew import Crew
from fleet_rlm.orchestrator.site import Site
from fleet_rlm.workspace import bundles

POLL = 0.25
"""Seconds between looks at what other processes have done."""
MAX_DIFF = 40_000
_WILL_WAIT = "A change that these tests may bear on will wait for your review, and one `accept` covers the mission."


class Coordinator:
    def __init__(self, site: Site, stop: threading.Event, will_answer: Callable[[Question], bool]) -> None:
        """While `will_answer` holds for an open question, the loop waits for that answer rather than end."""
        self._site, self._stop, self._will_answer = site, stop, will_answer
        self._repository = site.mirror.repository
        self._identity = self._repository.identity()
        self._wake, self._ending = threading.Event(), threading.Event()
        self._merging: Future[None] | None = None
        self._sharing: Future[None] | None = None
        self._unbilled, self._looked = 0.0, time.monotonic()

    def run(self) -> None:
        """Until the mission has ended or has to wait, which is then stored. Raises a `Pause` or `FleetError`."""
        with self._site.store.read(self._site.mission) as ledger:
            crew = Crew(self._site, ledger.standing, self._wake)
            has_work = any(not track.mandate for phase in ("queued", "held") for track in ledger.due(phase))
        standing = ledger.standing
        early_check = in_background(lambda: self._check_the_base(standing)) if has_work else None
        try:
            with closing(crew):
                while self._round(crew):
                    self._wake.wait(POLL)
                    self._wake.clear()
        finally:
            self._ending.set()
            wait([it for it in (self._merging, self._sharing, early_check) if it])

    def _check_the_base(self, standing: Standing) -> None:
        """Says at once which tests cannot run, while the workers begin. Their verdicts then use the same run."""
        verifier = self._site.verifier.stopped_by(self._ending, self._report)
        with suppress(FleetError, OSError, Pause):  # The first worker meets the same fault, and reports it.
            for obstacle in verifier.obstacles(standing.tip, self._report):
                if not set(obstacle.tests) <= set(standing.accepted_unrunnable):
                    self._report(Note(text=encodable(f"{obstacle.message} {_WILL_WAIT}")))

    def _round(self, crew: Crew) -> bool:
        site = self._site
        crew.reap()
        self._merging, self._sharing = _unless_done(self._merging), _unless_done(self._sharing)
        with site.store.read(site.mission) as ledger:
            self._check(ledger)
            held, ended, ready = ledger.due("held"), ledger.due("ended"), ledger.due("queued", 1)
            verified = [] if self._merging else ledger.due("landing", merge_queue.MAX_BATCH)
            alive = ledger.alive(it.holder for it in held if it.holder != site.process)
            quiet = self._quiet(ledger)
        standing, busy = ledger.standing, bool(held or ended or verified or self._merging or crew)
        self._keep_time(standing, busy=busy)
        crew.check(standing, held, ledger.now)
        self._take_back([it for it in held if it.holder not in alive and not crew.has(it)])
        for track in ended:
            self._settle(track)
        for group in quiet:
            with self._edit() as ledger:
                reviews.advance(ledger, group, site.mirror)
        # Before any hiring, so that the next worker starts on what has just been verified.
        if ended or quiet or (verified and self._merge(standing.tip, verified)):
            self._wake.set()
            return True
        if standing.shared != standing.tip and site.order.portable and not self._sharing and site.store.has_workers():
            self._sharing = self._in_background(lambda: self._share(standing))
        while ready and len(crew) < site.order.limits.workers and crew.hire():
            busy = True
        return busy or not self._conclude()

    def _quiet(self, ledger: Ledger) -> list[str]:
        return [] if ledger.order.review == "off" else ledger.quiet_groups()

    def _check(self, ledger: Ledger) -> None:
        if ledger.standing.runner != self._site.process:
            raise Superseded("Another process has taken over the mission.")

    @contextmanager
    def _edit(self) -> Iterator[Ledger]:
        with self._site.store.edit(self._site.mission) as ledger:
            self._check(ledger)
            yield ledger

    def _in_background(self, job: Callable[[], None]) -> Future[None]:
        future = in_background(job)
        future.add_done_callback(lambda _: self._wake.set())
        return future

    def _keep_time(self, standing: Standing, *, busy: bool) -> None:
        """Time spent waiting for a person is not counted."""
        now, minutes = time.monotonic(), self._site.order.limits.max_minutes
        self._unbilled, self._looked = self._unbilled + (now - self._looked) * busy, now
        is_over = busy and minutes is not None and standing.seconds + self._unbilled >= minutes * 60
        if is_over or self._unbilled > 5 or self._stop.is_set():
            with self._edit() as ledger:
                self._bill(ledger)
            if self._stop.is_set():
                raise Interrupted
            if is_over:
                raise BudgetSpent(budget.spent(ledger.order.limits, ledger.standing))

    def _bill(self, ledger: Ledger) -> None:
        ledger.update(seconds=ledger.standing.seconds + self._unbilled)
        self._unbilled = 0

    def _take_back(self, orphans: list[Track]) -> None:
        for orphan in orphans:
            with self._edit() as ledger:
                if ledger.track(orphan.id) == orphan:
                    claims.release(ledger, orphan, "The process that worked on it is gone.")
                    self._wake.set()

    def _settle(self, track: Track, attempt: Attempt | None = None) -> None:
        """For the track's stored attempt, or for that attempt with a new outcome."""
        if attempt is None:
            with self._site.store.read(self._site.mission) as ledger:
                attempt = ledger.attempt(track.id, track.state.attempts)
        assert attempt and attempt.outcome
        result, kept, diff = attempt.outcome.result, None, ""
        if result not in ("accepted", "asked") and not track.mandate:
            kept = landing.keep(self._repository, attempt, track.position)
        if result == "needs-review" and attempt.snapshot:
            head = self._site.mirror.commit(attempt.snapshot, attempt.start)
            diff = clip(printable(self._site.mirror.git("diff", "--stat", "--patch", attempt.start, head)), MAX_DIFF)
        with self._edit() as ledger:
            if ledger.track(track.id) == track:
                ledger.checkpoint(attempt)
                state = track.state.but(unlanded=kept or track.state.unlanded)
                rulings.settle(ledger, track.but(state=state), attempt.outcome, diff)

    def _merge(self, tip: str, tracks: list[Track]) -> bool:
        """True if something landed at once. A batch that needs a test run goes on in the background."""
        with self._site.store.read(self._site.mission) as ledger:
            attempts = [ledger.attempt(it.id, it.state.attempts) for it in tracks]
            candidates = [merge_queue.Candidate(ledger.spec(it.feature), it) for it in attempts if it]
        by_id = {track.id: track for track in tracks}
        if on_the_tip := [it for it in candidates if it.attempt.start == tip]:
            self._land(tip, on_the_tip[:1], by_id)
        else:
            self._merging = self._in_background(lambda: self._land(tip, candidates, by_id))
        return bool(on_the_tip)

    def _land(self, tip: str, candidates: list[merge_queue.Candidate], tracks: dict[str, Track]) -> None:
        verifier = self._site.verifier.stopped_by(self._ending, self._report)
        batch = merge_queue.merge(verifier, tip, candidates, self._identity, self._report)
        if batch.commits:
            self._repository.receive(self._site.mirror.pack(list(batch.commits.values())[-1], tip))
            with self._edit() as ledger:
                if any(ledger.track(id_) != tracks[id_] for id_ in batch.commits):
                    return  # A person has skipped one of them meanwhile.
                ledger.update(landing=batch.commits)
            with self._edit() as ledger:
                landing.move(self._repository, ledger)
        for attempt in batch.conflicts:
            self._settle(tracks[attempt.feature], attempt)

    def _report(self, happening: Happening) -> None:
        with self._edit() as ledger:
            ledger.log(None, happening)

    def _share(self, standing: Standing) -> None:
        for number, part in enumerate(bundles.export(self._site.mirror, standing.tip, standing.shared)):
            if self._ending.is_set():
                return
            with self._edit() as ledger:
                ledger.add_part(standing.bundles, number, part)
        with self._edit() as ledger:
            ledger.update(shared=standing.tip, bundles=standing.bundles + 1)

    def _conclude(self) -> bool:
        """Under the lock, so that an answer that comes just now is not missed."""
        with self._edit() as ledger:
            spent, ready = budget.spent(ledger.order.limits, ledger.standing), ledger.due("queued", 1)
            if (ready and not spent) or any(ledger.due(phase, 1) for phase in ("held", "ended", "landing")):
                return False
            if self._quiet(ledger):
                return False
            questions = [it.question for it in ledger.due("asking") if it.question]
            if any(map(self._will_answer, questions)):
                return False
            self._bill(ledger)
            if ready or questions:
                waiting = f"{count(len(questions), 'question')} for you."
                status.change(ledger, "waiting", spent if ready else waiting)
            else:
                failed = [it for it in ledger.due("closed") if it.state.status == "failed"]
                reason = next((f"{it.id}: {it.state.reason}" for it in failed if it.mandate), None)
                status.change(ledger, "failed" if failed else "completed", reason)
            return True


def _unless_done(future: Future[None] | None) -> Future[None] | None:
    return future.result() if future and future.done() else future
