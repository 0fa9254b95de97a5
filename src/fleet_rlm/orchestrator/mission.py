"""Takes a mission's features, one after another, from wherever the store says that they are."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from graphlib import TopologicalSorter

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.events import FeatureChanged
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.domain.mission import Attempt, FeatureState, MissionStatus, Question
from fleet_rlm.orchestrator import landing, review
from fleet_rlm.orchestrator.attempt import work
from fleet_rlm.orchestrator.engine import Work
from fleet_rlm.orchestrator.site import Site


def in_order(graph: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    """The plan's own order, except that nothing comes before what it depends on."""
    positions = {id_: position for position, id_ in enumerate(graph)}
    sorter = TopologicalSorter(graph)
    sorter.prepare()
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for id_ in sorter.get_ready():
            heapq.heappush(ready, (positions[id_], id_))
        _, id_ = heapq.heappop(ready)
        yield id_
        sorter.done(id_)


class MissionRun:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.features = {feature.id: feature for feature in site.store.features(site.mission)}
        self.states = {state.id: state for state in site.store.mission(site.mission).features}
        self.positions = {id_: position for position, id_ in enumerate(self.features, 1)}
        self.graph = dependencies(list(self.features.values()))

    def drive(self, engine: Callable[[Work], AbstractContextManager[Work]]) -> MissionStatus:
        """Raises a `Pause`."""
        tip = self.site.order.base
        with engine(self._work) as run:
            for id_ in in_order(self.graph):
                if self.states[id_].status in ("pending", "running"):
                    unmet = [it for it in self.graph[id_] if self.states[it].status != "completed"]
                    if unmet:
                        self._set(self.states[id_].but(status="blocked", reason=f"{unmet[0]} did not land."))
                    else:
                        self._build(id_, tip, run)
                if self.states[id_].status == "waiting":
                    return "waiting"
                tip = self.states[id_].commit or tip
        return "completed" if all(self.states[id_].status == "completed" for id_ in self.graph) else "failed"

    def _build(self, id_: str, tip: str, run: Work) -> None:
        site = self.site
        attempt = self._attempt(id_, self.states[id_].attempts)
        while not attempt or not attempt.outcome or self._gets_another(attempt):
            if site.stop.is_set():
                raise Interrupted
            reason = attempt and attempt.outcome and attempt.outcome.reason
            if attempt and attempt.outcome:
                self.states[id_] = self._with_change_kept(attempt)
            if not attempt or attempt.outcome:
                attempt = Attempt(mission=site.mission, feature=id_, number=self.states[id_].attempts + 1, start=tip)
                site.store.checkpoint(attempt)
            self._set(self.states[id_].but(status="running", attempts=attempt.number, reason=reason))
            run(id_, attempt.number)
            attempt = self._attempt(id_, attempt.number)
        self._settle(attempt)

    def _gets_another(self, attempt: Attempt) -> bool:
        failed = attempt.outcome is not None and attempt.outcome.result == "failed"
        return failed and attempt.number < self.site.order.limits.attempts

    def _settle(self, attempt: Attempt) -> None:
        assert attempt.outcome
        outcome, mirror = attempt.outcome, self.site.mirror
        state = self.states[attempt.feature].but(handoff=outcome.handoff, verdict=outcome.verdict)
        if outcome.result == "accepted":
            self._set(state.but(status="completed", commit=landing.land(mirror, attempt), reason=None, unlanded=None))
            if state.unlanded:
                mirror.repository.forget(state.unlanded)
            return
        state = state.but(reason=outcome.reason, unlanded=self._with_change_kept(attempt).unlanded)
        if outcome.result == "needs-review":
            self._set(state.but(status="waiting"), review.question(attempt, self.positions[attempt.feature]))
        else:
            self._set(state.but(status="failed"))

    def _with_change_kept(self, attempt: Attempt) -> FeatureState:
        state = self.states[attempt.feature]
        return state.but(unlanded=landing.keep(self.site.mirror, attempt, self.positions[state.id]) or state.unlanded)

    def _work(self, id_: str, number: int) -> None:
        attempt = self._attempt(id_, number)
        assert attempt
        earlier = {it: handoff for it in self.graph[id_] if (handoff := self.states[it].handoff)}
        work(self.site, self.features[id_], attempt, earlier)

    def _attempt(self, id_: str, number: int) -> Attempt | None:
        return self.site.store.attempt(self.site.mission, id_, number)

    def _set(self, state: FeatureState, question: Question | None = None) -> None:
        self.states[state.id] = state
        self.site.store.set_feature(self.site.mission, state, question)
        change = FeatureChanged(status=state.status, attempt=state.attempts, commit=state.commit, reason=state.reason)
        self.site.reporter(state.id)(change)
