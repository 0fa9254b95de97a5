"""Which feature is next, and what one's fate means for those that depend on it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from fleet_rlm.domain.events import FeatureChanged
from fleet_rlm.domain.feature import MAX_FEATURES, Feature, dependencies
from fleet_rlm.domain.mission import FeatureState, FeatureStatus
from fleet_rlm.domain.progress import Links, Track
from fleet_rlm.domain.review import Mandate
from fleet_rlm.domain.store import Ledger


def lay_out(features: Sequence[Feature]) -> list[tuple[Feature, Links, Track]]:
    """Refuses a plan that could never finish."""
    graph = dependencies(features)
    dependants: dict[str, list[str]] = {feature.id: [] for feature in features}
    for id_, needs in graph.items():
        for need in needs:
            dependants[need].append(id_)
    ranks: dict[str, int] = {}
    for id_ in TopologicalSorter(dependants).static_order():
        ranks[id_] = 1 + max((ranks[it] for it in dependants[id_]), default=0)
    return [
        (
            it,
            Links(depends_on=graph.get(it.id, ()), dependants=tuple(dependants[it.id])),
            Track(
                state=FeatureState(id=it.id, status=it.closed_as or "pending"),
                position=position,
                milestone=it.milestone or "",
                rank=ranks[it.id],
                needs=len(graph.get(it.id, ())),
                phase="closed" if it.closed_as else "queued",
            ),
        )
        for position, it in enumerate(features, 1)
    ]


def show(
    ledger: Ledger,
    track: Track,
    status: FeatureStatus,
    reason: str | None = None,
    *,
    machine: str | None = None,
    **changes: object,
) -> Track:
    """Store a track with a new public state, and log that."""
    state = track.state.but(status=status, reason=reason, **changes)
    ledger.put(track := track.but(state=state))
    merging = track.phase == "landing"
    event = FeatureChanged(
        status=status,
        attempt=state.attempts,
        commit=state.commit,
        reason=reason,
        merging=merging,
        machine=machine,
        role=track.mandate and track.mandate.role,
    )
    ledger.log(track.id, event)
    return track


def add(ledger: Ledger, spec: Feature, after: Sequence[str] = (), **fields: Any) -> Track:
    """A feature that was not in the plan. `after` are others that have just been added."""
    spec = spec.but(depends_on=tuple(after))
    blank = Track(
        state=FeatureState(id=spec.id), position=0, needs=len(after), milestone=spec.milestone or "", **fields
    )
    track = show(ledger, ledger.add(spec, Links(depends_on=tuple(after)), blank), "pending")
    for need in after:
        ledger.link(need, Links(depends_on=ledger.links(need).depends_on, dependants=(track.id,)))
    return track


def add_review(ledger: Ledger, mandate: Mandate, milestone: str) -> Track:
    ledger.update(reviews=ledger.standing.reviews + 1)
    about = f"The {mandate.role} of {', '.join(mandate.subjects)}."
    spec = Feature(id=f"{mandate.role}-{ledger.standing.reviews}", description=about, milestone=milestone or None)
    return add(ledger, spec, mandate=mandate, rank=MAX_FEATURES)


def unlock_dependants(ledger: Ledger, feature: str) -> None:
    """A skipped feature passes this on only once its own dependencies have landed, so the plan's order holds."""
    done = [feature]
    while done:
        for track in map(ledger.track, ledger.links(done.pop()).dependants):
            ledger.put(track.but(needs=track.needs - 1))
            if track.needs == 1 and track.state.status == "cancelled":
                done.append(track.id)


def block_dependants(ledger: Ledger, failed: str) -> None:
    for id_, cause in _downstream(ledger, [failed], lambda it: ledger.track(it).state.status == "blocked").items():
        if (track := ledger.track(id_)).state.status == "pending":
            show(ledger, track, "blocked", f"{cause} did not land.")


def reconsider_blocked(ledger: Ledger) -> None:
    """After a failed feature was retried or skipped."""
    tracks = ledger.tracks()
    causes = _downstream(ledger, [it.id for it in tracks if it.state.status == "failed"], lambda _: False)
    for track in (it for it in tracks if it.state.status == "blocked"):
        if track.id not in causes:
            show(ledger, track, "pending")
        elif (reason := f"{causes[track.id]} did not land.") != track.state.reason:
            show(ledger, track, "blocked", reason)


def _downstream(ledger: Ledger, roots: Iterable[str], is_known: Callable[[str], bool]) -> Mapping[str, str]:
    """Every feature that waits for one of the roots, with that root."""
    found: dict[str, str] = {}
    stack = [(root, root) for root in roots]
    while stack:
        id_, root = stack.pop()
        for dependant in ledger.links(id_).dependants:
            if dependant not in found and not is_known(dependant):
                found[dependant] = root
                stack.append((dependant, root))
    return found
