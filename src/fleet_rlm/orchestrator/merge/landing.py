"""Puts changes into the user's repository.

A move of the branch is stored before it is made, so that after a crash it is finished, and never made again.
"""

import re
import tempfile
import textwrap
from pathlib import Path

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import branch_of
from fleet_rlm.domain.progress import FeatureRow, LandedAcceptance, Sync
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import one_line, printable
from fleet_rlm.orchestrator import schedule
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

TRAILER = "Fleet-Feature"
_SUBJECT = 72


def commit_message(feature: str, written: str, summary: str) -> str:
    """Add our trailer to the worker's own message, or else to its summary. Only we may write the trailer."""
    message = re.sub(rf"(?im)^[ \t]*{TRAILER}\s*:.*\n?", "", printable(written)).strip()
    if not message:
        message = " ".join(printable(summary).split()) or feature
        if len(message) > _SUBJECT:
            subject = one_line(re.split(r"(?<=[.!?])\s", message)[0].removesuffix("."), _SUBJECT)
            message = f"{subject}\n\n{textwrap.fill(message, _SUBJECT, break_long_words=False, break_on_hyphens=False)}"
    has_trailers = re.search(r"\n\n([\w-]+: .+\n?)+\Z", message) and not re.search(rf"(?im)^{TRAILER}", message)
    return message + ("\n" if has_trailers else "\n\n") + f"{TRAILER}: {feature}\n"


def message_of(attempt: Attempt) -> str:
    handoff = attempt.outcome and attempt.outcome.handoff
    written = attempt.snapshot.message if attempt.snapshot else ""
    return commit_message(attempt.feature, written, handoff.salient_summary if handoff else "")


def save_unlanded(repository: Repository, attempt: Attempt, position: int) -> str | None:
    """Leave a change that did not land under a ref that is no branch, for the user to look at."""
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", attempt.feature)[:40].strip("-")
    ref, git = f"refs/fleet/{attempt.mission}/{position}-{slug}", repository.git
    try:
        if not attempt.snapshot or attempt.snapshot.tree == git("rev-parse", f"{attempt.start}^{{tree}}"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            mirror = Mirror.borrowing(Path(folder, "git"), repository, attempt.start)
            commit = mirror.commit(attempt.snapshot, attempt.start, message_of(attempt), repository.identity())
            mirror.copy_to_user(commit, attempt.start)
        repository.update_ref(ref, commit)
    except FleetError:
        return None
    return ref


def open_branch(repository: Repository, tx: MissionTransaction) -> None:
    """Bring the branch and the database into step, after whatever ended the last process."""
    ref, state = _ref(tx), tx.state
    # Only a mission's runner writes these refs, so a lock on one is that of a runner that died.
    for name in (ref, backup_ref(tx.mission)):
        repository.path_of(f"{name}.lock").unlink(missing_ok=True)
    if not repository.find(ref) and state.tip == tx.config.base:
        repository.update_ref(ref, state.tip, expected="")
    restore_branch(repository, tx)
    if state.landing and repository.find(_target(tx)):
        move(repository, tx)
    tx.update(landing={})
    repository.update_ref(backup_ref(tx.mission), _checked_tip(repository, tx, tx.state.tip))


def backup_ref(id_: str) -> str:
    """Name the ref that keeps a mission's or chat's landed commits from `git gc` once its branch is deleted."""
    return f"refs/fleet-landed/{id_}"


def restore_branch(repository: Repository, tx: MissionTransaction) -> None:
    """Make a deleted branch again, at the last commit that landed."""
    tip = tx.state.tip
    if tip != tx.config.base and not repository.find(_ref(tx)) and repository.find(tip):
        repository.update_ref(_ref(tx), tip, expected="")
        tx.log(None, Note(text=f"{branch_of(tx.mission)} had been deleted, and is back at {tip[:12]}."))


def deleted_branch_note(repository: Repository, mission: str, tip: str) -> str | None:
    """Say how to get a mission's branch back, if it is deleted."""
    branch = branch_of(mission)
    if not repository.root.is_dir() or repository.find(f"refs/heads/{branch}"):
        return None
    if repository.find(tip):
        return f"{repository.root} has no branch {branch}. `git branch {branch} {tip[:12]}` brings it back."
    return (
        f"{repository.root} has no branch {branch}, nor its last commit, {tip}. "
        "Fetch that from a clone that has it, or start a new mission."
    )


def remove_unused_branch(repository: Repository, mission: str, base: str) -> bool:
    """Delete a mission's refs, unless its branch has moved or is checked out. Returns whether they are gone."""
    ref = f"refs/heads/{branch_of(mission)}"
    if repository.find(ref) and (repository.is_checked_out(ref) or not repository.delete_ref(ref, expected=base)):
        return False
    repository.delete_ref(backup_ref(mission))
    return True


def move(repository: Repository, tx: MissionTransaction) -> None:
    """Make the move that is decided. The mission's lock is held meanwhile, so none can follow a cancel."""
    if _would_rewrite_pushed_commits(repository, tx):
        tx.update(landing={})  # The sync begins again, as a merge.
        return
    repository.update_ref(backup_ref(tx.mission), _target(tx))
    if _checked_tip(repository, tx, tx.state.tip, _target(tx)) != _target(tx):
        repository.update_ref(_ref(tx), _target(tx), expected=tx.state.tip)
    _record_move(repository, tx)


def _would_rewrite_pushed_commits(repository: Repository, tx: MissionTransaction) -> bool:
    """Tell whether the move is a rebase that is yet to be made, of a branch that has been pushed since it began."""
    is_rebase = any(row.sync and not row.sync.merges for row in map(tx.row, tx.state.landing))
    return is_rebase and repository.find(_ref(tx)) != _target(tx) and is_published(repository, tx)


def cancel_move(repository: Repository, tx: MissionTransaction) -> None:
    """Drop a decided move, unless the branch has made it already. Only the machine with the repository can tell."""
    if tx.state.landing and (tip := repository.find(_ref(tx))):
        if tip == _target(tx):
            _record_move(repository, tx)
        tx.update(landing={})


def _record_move(repository: Repository, tx: MissionTransaction) -> None:
    for feature, commit in tx.state.landing.items():
        row = tx.row(feature)
        if row.state.unlanded:
            repository.delete_ref(row.state.unlanded)
        if row.sync:
            _record_sync(repository, tx, row, row.sync)
            continue
        schedule.set_status(tx, row.replace(phase="closed"), "completed", commit=commit, unlanded=None)
        if commands := tx.spec(feature).acceptance:
            landed = LandedAcceptance(feature=feature, commit=commit, commands=commands)
            tx.update(acceptance=(*tx.state.acceptance, landed))
        schedule.unlock_dependants(tx, feature)
    tx.update(tip=_target(tx), landing={})


def _record_sync(repository: Repository, tx: MissionTransaction, row: FeatureRow, sync: Sync) -> None:
    """Take the new base and the new commits. After a rebase the old ones are kept, for attempts that began on them."""
    old, others = tx.state.tip, [tip for tip in tx.state.other_tips if tip != sync.tip]
    if not repository.contains(sync.tip, old):
        repository.update_ref(f"refs/fleet/{tx.mission}/before-{row.id}", old)
        others.append(old)
    repository.delete_ref(f"refs/fleet/{tx.mission}/{row.id}")
    for feature, commit in sync.commits.items():
        rebased = tx.row(feature)
        tx.put(rebased.replace(state=rebased.state.replace(commit=commit or rebased.state.commit)))
    tx.config = tx.config.replace(base=sync.onto)
    tx.update(other_tips=others, acceptance=[landed.replace(commit=sync.tip) for landed in tx.state.acceptance])
    how = "Merged" if sync.merges else "Rebased on"
    done = row.replace(phase="closed", sync=Sync(onto=sync.onto, name=sync.name, merges=sync.merges, tip=sync.tip))
    schedule.set_status(tx, done, "completed", f"{how} {sync.name} at {sync.onto[:12]}.", unlanded=None)
    schedule.unlock_dependants(tx, row.id)


def keep_sync_tip(repository: Repository, tx: MissionTransaction, row: FeatureRow, tip: str) -> None:
    """Keep a sync's new tip from `git gc`, and have it in every mirror, in the place of the row's last one."""
    assert row.sync
    repository.update_ref(f"refs/fleet/{tx.mission}/{row.id}", tip)
    tx.update(other_tips=[*(other for other in tx.state.other_tips if other != row.sync.tip), tip])


def is_published(repository: Repository, tx: MissionTransaction) -> bool:
    """Tell whether others may have the branch's commits: we have pushed it, or a remote branch has one of them."""
    commits = repository.git("rev-list", tx.state.tip, f"^{tx.config.base}").split()
    pushed = [f"--contains={commits[-1]}", "refs/remotes"] if commits else [f"refs/remotes/*/{branch_of(tx.mission)}"]
    has_merged = any(row.sync and row.sync.merges and row.state.status == "completed" for row in tx.due("closed"))
    return tx.state.pushed or has_merged or bool(repository.git("for-each-ref", "--count=1", *pushed))


def _checked_tip(repository: Repository, tx: MissionTransaction, *commits: str) -> str:
    """Return the branch's commit, which must be one of these."""
    if (found := repository.git.maybe("rev-parse", "-q", "--verify", _ref(tx))) and found in commits:
        return found
    branch = branch_of(tx.mission)
    raise FleetError(
        deleted_branch_note(repository, tx.mission, commits[0])
        or f"{branch} was moved during the mission. Keep your own commits on another branch, and put it "
        f"back with `git branch -f {branch} {commits[0][:12]}`."
    )


def _ref(tx: MissionTransaction) -> str:
    return f"refs/heads/{branch_of(tx.mission)}"


def _target(tx: MissionTransaction) -> str:
    return list(tx.state.landing.values())[-1]
