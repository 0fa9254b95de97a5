"""What the pages say of a mission beyond its status: why it waits, and what the verifier has objected to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fleet_rlm.domain.events import Event, FeatureChanged, Judged
from fleet_rlm.domain.mission import SKIPPED, FeatureState, Mission, Review
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS

_EVENTS = 60


@dataclass(frozen=True)
class Waiting:
    is_paused: bool
    """Whether it waits for something other than an answer, so that only `resume` lets it go on."""
    on_last_attempt: frozenset[str]
    """The features with a question, which fail if their change is rejected."""


@dataclass(frozen=True)
class History:
    sent_back: tuple[Verdict, ...]
    """The verdicts with which the verifier sent a handoff back to its worker."""
    last: Verdict | None
    """The last verdict of the latest attempt."""


def waiting(store: Store, mission: Mission) -> Waiting:
    with store.read(mission.id) as tx:
        has_work = any(tx.due(phase, 1) for phase in ("queued", "held", "ended", "landing"))
        last = frozenset(row.id for row in tx.due("asking") if row.failures + 1 >= mission.limits.attempts)
    return Waiting(mission.status == "waiting" and (has_work or not mission.questions), last)


def status_of(state: FeatureState | Review | FeatureChanged) -> str:
    """Return the status to show. What a person has skipped is stored as cancelled."""
    return "skipped" if state.reason == SKIPPED else state.status


def histories(store: Store, mission: str, features: Iterable[FeatureState]) -> dict[str, History]:
    with store.read(mission) as tx:
        return {
            state.id: _history(tx.latest(_EVENTS, feature=state.id, kinds=("verdict", "feature")))
            for state in features
            if state.attempts
        }


def _history(events: Sequence[Event]) -> History:
    sent_back, times, attempt, last = [], Counter[int](), 0, None
    for data, following in pairwise([*(event.data for event in events), None]):
        if isinstance(data, FeatureChanged) and data.attempt != attempt:
            attempt, last = data.attempt, None
        elif isinstance(data, Judged):
            last = data.verdict
            goes_to_a_person = last.verdict == "needs-review" and isinstance(following, FeatureChanged)
            if last.verdict != "accepted" and not goes_to_a_person and times[attempt] < MAX_SEND_BACKS:
                times[attempt] += 1
                sent_back.append(last)
    return History(tuple(sent_back), last)
