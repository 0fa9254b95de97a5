"""Keeps the graph of features and their statuses: what is ready, and what a failure blocks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from fleet_rlm.domain.events import FeatureChanged, MissionChanged
from fleet_rlm.domain.feature import MAX_FEATURES, Feature, dependencies
from fleet_rlm.domain.mission import FeatureState, FeatureStatus, MissionStatus, Question
from fleet_rlm.domain.progress import FeatureRow, Links
from fleet_rlm.domain.review import ReviewSpec
from fleet_rlm.domain.store import MissionTransaction


def is_over(row: FeatureRow) -> bool:
    """Tell whether a feature is completed or cancelled. A failed one is not over, since it can be retried."""
    return row.state.status in ("completed", "cancelled")


def has_work_under_way(tx: MissionTransaction) -> bool:
    """Tell whether any feature is with a worker, the coordinator or the merge queue."""
    return any(tx.due(phase, 1) for phase in ("held", "ended", "landing"))


def open_questions(tx: MissionTransaction) -> list[Question]:
    return [row.question for row in tx.due("asking") if row.question]


def failed_rows(tx: MissionTransaction) -> list[FeatureRow]:
    return [row for row in tx.due("closed") if row.state.status == "failed"]


def build_graph(features: Sequence[Feature]) -> list[tuple[Feature, Links, FeatureRow]]:
    """Make each feature's links and first row. Refuses a plan that could never finish."""
    graph = dependencies(features)
    dependants, ranks = _dependants_and_ranks({feature.id: graph.get(feature.id, ()) for feature in features})
    return [
        (
            feature,
            Links(depends_on=graph.get(feature.id, ()), dependants=tuple(dependants[feature.id])),
            FeatureRow(
                state=FeatureState(id=feature.id, status=feature.closed_as or "pending"),
                position=position,
                milestone=feature.milestone or "",
                rank=ranks[feature.id],
                needs=len(graph.get(feature.id, ())),
                phase="closed" if feature.closed_as else "queued",
            ),
        )
        for position, feature in enumerate(features, 1)
    ]


def _dependants_and_ranks(graph: Mapping[str, Sequence[str]]) -> tuple[dict[str, list[str]], dict[str, int]]:
    dependants: dict[str, list[str]] = {id_: [] for id_ in graph}
    for id_, needs in graph.items():
        for need in needs:
            dependants[need].append(id_)
    ranks: dict[str, int] = {}
    for id_ in TopologicalSorter(dependants).static_order():
        ranks[id_] = 1 + max((ranks[dependant] for dependant in dependants[id_]), default=0)
    return dependants, ranks


def relink(tx: MissionTransaction, changes: Mapping[str, Sequence[str]]) -> None:
    """Give queued features new dependencies, and work out anew what every feature waits for. No cycle may result.

    A feature that has begun its work waits for nothing, even for a skipped dependency that is wanted again.
    """
    rows, old = {row.id: row for row in tx.rows()}, {spec.id: links for spec, links in tx.outline()}
    graph = {id_: tuple(dict.fromkeys(changes.get(id_, links.depends_on))) for id_, links in old.items()}
    needs: dict[str, int] = {}
    done: set[str] = set()
    for id_ in list(TopologicalSorter(graph).static_order()):
        row = rows[id_]
        if row.phase != "queued" and row.state.status != "cancelled":
            graph[id_] = tuple(need for need in graph[id_] if need in done)
        needs[id_] = sum(need not in done for need in graph[id_])
        if is_over(row) and not needs[id_]:
            done.add(id_)
    dependants, ranks = _dependants_and_ranks(graph)
    for id_, row in rows.items():
        if (links := Links(depends_on=graph[id_], dependants=tuple(dependants[id_]))) != old[id_]:
            tx.link(id_, links)
        rank = row.rank if row.review_spec or row.sync or row.phase != "queued" else ranks[id_]
        if (needs[id_], rank) != (row.needs, row.rank):
            tx.put(row.replace(needs=needs[id_], rank=rank))
    reconsider_blocked(tx)


def set_status(
    tx: MissionTransaction,
    row: FeatureRow,
    status: FeatureStatus,
    reason: str | None = None,
    *,
    machine: str | None = None,
    **changes: object,
) -> FeatureRow:
    """Store a row with a new status, and log that. `changes` are to other fields of its `FeatureState`."""
    tx.put(row := row.replace(state=row.state.replace(status=status, reason=reason, **changes)))
    _log_status(tx, row, machine)
    return row


def set_statuses(tx: MissionTransaction, rows: Sequence[FeatureRow], status: FeatureStatus) -> None:
    """Do the same for many rows, in few statements."""
    tx.put_all(changed := [row.replace(state=row.state.replace(status=status, reason=None)) for row in rows])
    for row in changed:
        _log_status(tx, row)


def _log_status(tx: MissionTransaction, row: FeatureRow, machine: str | None = None) -> None:
    state = row.state
    event = FeatureChanged(
        status=state.status,
        attempt=state.attempts,
        commit=state.commit,
        reason=state.reason,
        merging=row.phase == "landing",
        machine=machine,
        role=row.review_spec and row.review_spec.role,
    )
    tx.log(row.id, event)


def set_mission_status(
    tx: MissionTransaction, status: MissionStatus, reason: str | None = None, runner: str | None = None
) -> None:
    """Store and log the mission's status. Without a `runner`, whoever ran the mission can no longer write to it."""
    tx.update(status=status, reason=reason, runner=runner, halted=False)
    tx.log(None, MissionChanged(status=status, reason=reason, usage=tx.state.usage))


def add(tx: MissionTransaction, spec: Feature, after: Sequence[str] = (), **fields: Any) -> FeatureRow:
    """Add a feature that was not in the plan. It waits for `after`, none of which may have landed."""
    spec = spec.replace(depends_on=tuple(after))
    blank = FeatureRow(
        state=FeatureState(id=spec.id), position=0, needs=len(after), milestone=spec.milestone or "", **fields
    )
    row = set_status(tx, tx.add(spec, Links(depends_on=tuple(after)), blank), "pending")
    for need in after:
        links = tx.links(need)
        tx.link(need, links.replace(dependants=(*links.dependants, row.id)))
    return row


def add_review(tx: MissionTransaction, review_spec: ReviewSpec, milestone: str) -> FeatureRow:
    tx.update(reviews=tx.state.reviews + 1)
    about = f"The {review_spec.role} of {', '.join(review_spec.subjects)}."
    spec = Feature(id=f"{review_spec.role}-{tx.state.reviews}", description=about, milestone=milestone or None)
    return add(tx, spec, review_spec=review_spec, rank=MAX_FEATURES)


def unlock_dependants(tx: MissionTransaction, feature: str) -> None:
    """Count a feature as done for those that wait for it.

    A skipped feature passes this on only once its own dependencies have landed, so the plan's order holds.
    """
    done = [feature]
    while done:
        for row in map(tx.row, tx.links(done.pop()).dependants):
            tx.put(row.replace(needs=row.needs - 1))
            if row.needs == 1 and row.state.status == "cancelled":
                done.append(row.id)


def block_dependants(tx: MissionTransaction, failed: str) -> None:
    for id_, cause in _downstream(tx, [failed], lambda dependant: tx.row(dependant).state.status == "blocked").items():
        if (row := tx.row(id_)).state.status == "pending":
            set_status(tx, row, "blocked", f"{cause} did not land.")


def reconsider_blocked(tx: MissionTransaction) -> None:
    """Block what a failure holds up and unblock all else, after a retry, a skip or an amendment."""
    rows = tx.rows()
    causes = _downstream(tx, [row.id for row in rows if row.state.status == "failed"], lambda _: False)
    for row in (row for row in rows if row.state.status in ("blocked", "pending")):
        if row.id not in causes:
            if row.state.status == "blocked":
                set_status(tx, row, "pending")
        elif (reason := f"{causes[row.id]} did not land.") != row.state.reason:
            set_status(tx, row, "blocked", reason)


def _downstream(tx: MissionTransaction, roots: Iterable[str], is_known: Callable[[str], bool]) -> Mapping[str, str]:
    """Map every feature that waits for one of the roots to that root."""
    found: dict[str, str] = {}
    stack = [(root, root) for root in roots]
    while stack:
        id_, root = stack.pop()
        for dependant in tx.links(id_).dependants:
            if dependant not in found and not is_known(dependant):
                found[dependant] = root
                stack.append((dependant, root))
    return found
