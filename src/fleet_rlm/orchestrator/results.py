"""What a mission has made, as a diff, a bundle or a mission folder."""

from pathlib import Path
from typing import Any

from fleet_rlm.domain.diff import Diff
from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.mission import Order, branch_of
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator import landing, status
from fleet_rlm.workspace import diffs
from fleet_rlm.workspace.repository import Repository

_STATUSES = {"completed": "completed", "running": "in_progress"}


def diff(store: Store, mission: str, feature: str | None) -> Diff:
    """A feature that has not landed shows its last attempt's files, as of its last step."""
    with store.read(mission) as ledger:
        state = None if feature is None else ledger.track(feature).state
        attempt = ledger.attempt(state.id, state.attempts) if state and not state.commit else None
    repository = _repository(ledger.order)
    tip = ledger.standing.tip
    if not repository.find(tip) and (note := landing.deleted_branch_note(repository, mission, tip)):
        raise NotFoundError(note)
    if state is None:
        return diffs.diff(repository, ledger.order.base, tip)
    if state.commit:
        return diffs.diff(repository, repository.resolve(f"{state.commit}^"), state.commit)
    if attempt and attempt.snapshot:
        return diffs.diff(repository, attempt.start, attempt.snapshot.tree, attempt.snapshot.pack)
    return Diff(base=tip)


def bundle(store: Store, mission: str, file: Path, *, thin: bool) -> None:
    with store.read(mission) as ledger:
        order, tip = ledger.order, ledger.standing.tip
    repository, ref = _repository(order), f"refs/heads/{branch_of(mission)}"
    if note := landing.deleted_branch_note(repository, mission, tip):
        raise NotFoundError(note)
    if thin and tip == order.base:
        raise ConflictError(f"Nothing has landed in mission {mission}, so a thin bundle would be empty.")
    repository.git("bundle", "create", "-q", str(file.absolute()), ref, *[f"^{order.base}"] * thin)


def export(store: Store, mission: str, folder: Path) -> list[Path]:
    with store.read(mission) as ledger:
        tracks, papers = [it for it in ledger.tracks() if not it.mandate], ledger.papers()
        # What was only cut short with the whole mission has no reason of its own, and is still to do.
        cancelled = (it for it in tracks if it.state.status == "cancelled")
        dropped = {it.id for it in cancelled if it.state.reason or ledger.spec(it.id).closed_as}
        features = [
            ledger.spec(it.id).but(
                status="cancelled" if it.id in dropped else _STATUSES.get(it.state.status, "pending"),
                depends_on=_needs(ledger, it.id, dropped),
            )
            for it in tracks
        ]
        handoffs = list(status.handoffs(ledger))
    features = [it.but(skill_name=it.skill_name or ledger.order.skill) for it in features]
    commits = {it.id: it.state.commit for it in tracks if it.state.commit}
    about: dict[str, Any] = {"brief": ledger.order.brief, "contract": papers.contract, "kit": papers.kit}
    return write_mission(folder, features, handoffs=handoffs, commits=commits, **about)


def _needs(ledger: Ledger, feature: str, dropped: set[str]) -> tuple[str, ...]:
    """Whoever waited for a skipped or replanned feature waits for what that one did."""
    found, stack = dict[str, None](), [feature]
    while stack:
        new = [it for it in ledger.links(stack.pop()).depends_on if it not in found]
        found |= dict.fromkeys(new)
        stack += dropped.intersection(new)
    return tuple(it for it in found if it not in dropped)


def _repository(order: Order) -> Repository:
    if not order.repo.is_dir():
        raise NotFoundError(f"The mission's repository, {order.repo}, is not on this machine.")
    return Repository(order.repo)
