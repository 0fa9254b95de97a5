"""The branch that a mission began on: how far it has moved, and the start of a `sync` with it."""

import tempfile
from contextlib import suppress
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import MAX_FEATURES, Feature
from fleet_rlm.domain.mission import MissionConfig, branch_of
from fleet_rlm.domain.progress import Sync
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.domain.views import BaseStatus
from fleet_rlm.orchestrator import controls, schedule
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository


def status(config: MissionConfig, tip: str) -> BaseStatus:
    """Compare the branch with its base as the repository has it now. Nothing is fetched, and nothing is written."""
    repository, level = Repository(config.repo), BaseStatus(branch=config.base_branch)
    if not (config.base_ref and config.repo.is_dir() and (moved_to := repository.find(config.base_ref))):
        return level
    with suppress(FleetError):  # The branch may be gone, or share no history with its base any more.
        if tip != config.base and repository.contains(moved_to, tip):
            return level.replace(is_merged=True)
        if behind := int(repository.git("rev-list", "--count", moved_to, f"^{tip}")):
            with tempfile.TemporaryDirectory() as folder:
                merge = Mirror.borrowing(Path(folder, "git"), repository, tip).merge(moved_to, tip)
            return level.replace(behind=behind, conflicts=encodable(merge.paths[:100]))
    return level


def target(config: MissionConfig, onto: str | None, clones: Path, remote: Remote | None) -> tuple[str, str]:
    """Return the commit to sync with, and its name. A URL is fetched first."""
    if not (name := onto if onto is not None else config.base_branch):
        raise FleetError("The mission is not known to have begun on a branch. Name one with --onto.")
    repository = remote.fetch(clones) if remote else Repository.at(config.repo)
    revisions = [config.base_ref] if onto is None else [config.url and f"refs/remotes/origin/{onto}", onto]
    if not (commit := next(filter(None, map(repository.find, filter(None, revisions))), None)):
        raise FleetError(f"{config.url or config.repo} has no commit {name!r}. Name a branch or commit with --onto.")
    if not repository.git.maybe("merge-base", commit, config.base):
        raise FleetError(f"{name} has no history in common with the mission's base. Name another with --onto.")
    return commit, encodable(name)


def begin_sync(tx: MissionTransaction, onto: str, name: str, *, may_go_back: bool = False) -> None:
    """Add a sync to a mission that nobody runs. It replaces an unfinished one, and waiting features wait for it.

    With `may_go_back`, a branch that has not been pushed is rebased even on a commit that is older than its base.
    """
    controls.refuse_cancelled(tx)
    repository = Repository(tx.config.repo)
    if tx.state.landing:  # A crash has left a move half made.
        landing.open_branch(repository, tx)
    syncs = [row for row in tx.rows() if row.sync]
    for row in (row for row in syncs if not schedule.is_over(row)):
        if row.sync and row.sync.onto == onto and row.state.status != "failed":
            return
        controls.give_up(tx, row, "A later sync has replaced it.")
    merges = landing.is_published(repository, tx)
    left_out = 0 if merges else int(repository.git("rev-list", "--count", tx.config.base, f"^{onto}"))
    if repository.contains(tx.state.tip, onto) and not (may_go_back and left_out):
        tx.log(None, Note(text=f"{branch_of(tx.mission)} is up to date with {name}."))
        return
    if left_out:
        tx.log(None, Note(text=f"The rebase leaves out {count(left_out, 'commit')} of the old base that {name} lacks."))
    wanted = Sync(onto=onto, name=name, merges=merges, tip=onto)
    spec = Feature(id=f"sync-{len(syncs) + 1}", description=f"Bring the branch up to date with {name}.")
    row = schedule.add(tx, spec, sync=wanted, phase="landing", rank=MAX_FEATURES + 1, handled=True)
    landing.keep_sync_tip(repository, tx, row, onto)
    waiting = [other for other in tx.rows() if other.phase == "queued" and not other.review_spec]
    schedule.relink(tx, {other.id: (*tx.links(other.id).depends_on, row.id) for other in waiting})
    controls.set_waiting(tx)
