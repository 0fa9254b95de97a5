"""What a mission has made, as a diff or a bundle."""

from pathlib import Path

from fleet_rlm.domain.diff import Diff
from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.mission import Order, branch_of
from fleet_rlm.domain.store import Store
from fleet_rlm.workspace import diffs
from fleet_rlm.workspace.repository import Repository


def diff(store: Store, mission: str, feature: str | None) -> Diff:
    """A feature that has not landed shows its last attempt's files, as of its last step."""
    with store.read(mission) as ledger:
        state = None if feature is None else ledger.track(feature).state
        attempt = ledger.attempt(state.id, state.attempts) if state and not state.commit else None
    repository = _repository(ledger.order)
    if state is None:
        return diffs.diff(repository, ledger.order.base, ledger.standing.tip)
    if state.commit:
        return diffs.diff(repository, repository.resolve(f"{state.commit}^"), state.commit)
    if attempt and attempt.snapshot:
        return diffs.diff(repository, attempt.start, attempt.snapshot.tree, attempt.snapshot.pack)
    return Diff(base=ledger.standing.tip)


def bundle(store: Store, mission: str, file: Path, *, thin: bool) -> None:
    with store.read(mission) as ledger:
        order, tip = ledger.order, ledger.standing.tip
    repository, ref = _repository(order), f"refs/heads/{branch_of(mission)}"
    if not repository.find(ref):
        raise NotFoundError(f"{order.repo} has no branch {branch_of(mission)}. Its last commit was {tip}.")
    if thin and tip == order.base:
        raise ConflictError(f"Nothing has landed in mission {mission}, so a thin bundle would be empty.")
    repository.git("bundle", "create", "-q", str(file.absolute()), ref, *[f"^{order.base}"] * thin)


def _repository(order: Order) -> Repository:
    if not order.repo.is_dir():
        raise NotFoundError(f"The mission's repository, {order.repo}, is not on this machine.")
    return Repository(order.repo)
