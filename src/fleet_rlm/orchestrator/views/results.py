"""What a mission has made, as a diff, a bundle or a mission folder."""

from pathlib import Path

from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.mission import MissionConfig, branch_of
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.views import Diff
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.views import status
from fleet_rlm.workspace import diffs
from fleet_rlm.workspace.repository import Repository

_STATUSES = {"completed": "completed", "running": "in_progress"}


def diff(store: Store, mission: str, feature: str | None) -> Diff:
    """Diff the mission or one feature. A feature that has not landed shows its files as of its last step."""
    with store.read(mission) as tx:
        state = None if feature is None else tx.row(feature).state
        attempt = tx.attempt(state.id, state.attempts) if state and not state.commit else None
    repository = _repository(tx.config)
    tip = tx.state.tip
    if not repository.find(tip) and (note := landing.deleted_branch_note(repository, mission, tip)):
        raise NotFoundError(note)
    if state is None:
        return diffs.diff(repository, tx.config.base, tip)
    if state.commit:
        return diffs.diff(repository, repository.resolve(f"{state.commit}^"), state.commit)
    if attempt and attempt.snapshot:
        return diffs.diff(repository, attempt.start, attempt.snapshot.tree, attempt.snapshot.pack)
    return Diff(base=tip)


def bundle(store: Store, mission: str, file: Path, *, thin: bool) -> None:
    with store.read(mission) as tx:
        config, tip = tx.config, tx.state.tip
    repository, ref = _repository(config), f"refs/heads/{branch_of(mission)}"
    if note := landing.deleted_branch_note(repository, mission, tip):
        raise NotFoundError(note)
    if thin and tip == config.base:
        raise ConflictError(f"Nothing has landed in mission {mission}, so a thin bundle would be empty.")
    repository.git("bundle", "create", "-q", str(file.absolute()), ref, *([f"^{config.base}"] if thin else []))


def export(store: Store, mission: str, folder: Path) -> list[Path]:
    with store.read(mission) as tx:
        rows, attachments = [row for row in tx.rows() if not (row.review_spec or row.sync)], tx.attachments()
        # What was only cut short with the whole mission has no reason of its own, and is still to do.
        cancelled = (row for row in rows if row.state.status == "cancelled")
        dropped = {row.id for row in cancelled if row.state.reason or tx.spec(row.id).closed_as}
        syncs = {row.id for row in tx.rows() if row.sync}
        features = [
            tx.spec(row.id).replace(
                status="cancelled" if row.id in dropped else _STATUSES.get(row.state.status, "pending"),
                depends_on=_needs(tx, row.id, dropped | syncs),
            )
            for row in rows
        ]
        handoffs = status.handoffs(tx)
    features = [feature.replace(skill_name=feature.skill_name or tx.config.skill) for feature in features]
    commits = {row.id: row.state.commit for row in rows if row.state.commit}
    brief, contract, files = tx.config.brief, attachments.contract, attachments.factory_files
    return write_mission(
        folder, features, brief=brief, contract=contract, factory_files=files, handoffs=handoffs, commits=commits
    )


def _needs(tx: MissionTransaction, feature: str, dropped: set[str]) -> tuple[str, ...]:
    """List a feature's dependencies, with each skipped or replanned one replaced by its own."""
    found, stack = dict[str, None](), [feature]
    while stack:
        new = [need for need in tx.links(stack.pop()).depends_on if need not in found]
        found |= dict.fromkeys(new)
        stack += [need for need in new if need in dropped]
    return tuple(need for need in found if need not in dropped)


def _repository(config: MissionConfig) -> Repository:
    if not config.repo.is_dir():
        raise NotFoundError(f"The mission's repository, {config.repo}, is not on this machine.")
    return Repository(config.repo)
