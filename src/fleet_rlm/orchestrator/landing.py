"""Puts a worker's change into the user's repository."""

import re
import textwrap

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import Attempt, Mission, branch_of
from fleet_rlm.domain.text import one_line, printable
from fleet_rlm.integrations.git import GitError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

TRAILER = "Fleet-Feature"
_SUBJECT = 72


def commit_message(feature: str, written: str, summary: str) -> str:
    """The worker's own message, else its summary. Only we may write the trailer."""
    message = re.sub(rf"(?im)^[ \t]*{TRAILER}\s*:.*\n?", "", printable(written)).strip()
    if not message:
        message = " ".join(printable(summary).split()) or feature
        if len(message) > _SUBJECT:
            subject = one_line(re.split(r"(?<=[.!?])\s", message)[0].removesuffix("."), _SUBJECT)
            message = f"{subject}\n\n{textwrap.fill(message, _SUBJECT, break_long_words=False, break_on_hyphens=False)}"
    has_trailers = re.search(r"\n\n([\w-]+: .+\n?)+\Z", message) and not re.search(rf"(?im)^{TRAILER}", message)
    return f"{message}{chr(10) * (1 if has_trailers else 2)}{TRAILER}: {feature}\n"


def open_branch(repository: Repository, mission: Mission) -> str:
    """The branch's commit. Until something has landed, a branch that is missing is made at the base."""
    ref = f"refs/heads/{mission.branch}"
    if tip := repository.find(ref):
        return tip
    if landed := [state.commit[:12] for state in mission.features if state.commit]:
        raise FleetError(f"{mission.branch} was deleted. Put it back with `git branch {mission.branch} {landed[-1]}`.")
    repository.point(ref, mission.base, expected="")
    return mission.base


def land(mirror: Mirror, attempt: Attempt) -> str:
    """Move the branch from the attempt's start to its verified tree. Safe to repeat after a crash."""
    assert attempt.snapshot
    repository, branch = mirror.repository, branch_of(attempt.mission)
    tip = repository.find(f"refs/heads/{branch}")
    if tip != attempt.start:
        if (
            tip
            and repository.git("log", "-1", "--format=%P %T", tip, "--") == f"{attempt.start} {attempt.snapshot.tree}"
        ):
            return tip
        raise FleetError(
            f"{branch} was moved or deleted during the mission. Keep your own commits on another branch, and put it "
            f"back with `git branch -f {branch} {attempt.start[:12]}`."
        )
    commit = _publish(mirror, attempt)
    repository.point(f"refs/heads/{branch}", commit, expected=attempt.start)
    return commit


def keep(mirror: Mirror, attempt: Attempt, position: int) -> str | None:
    """Leave a change that did not land under a ref that is no branch, for the user to look at."""
    if not attempt.snapshot or attempt.snapshot.tree == mirror.tree(attempt.start).id:
        return None
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", attempt.feature)[:40].strip("-")
    ref = f"refs/fleet/{attempt.mission}/{position}-{slug}"
    try:
        mirror.repository.point(ref, _publish(mirror, attempt))
    except GitError:
        return None
    return ref


def _publish(mirror: Mirror, attempt: Attempt) -> str:
    assert attempt.snapshot
    handoff = attempt.outcome and attempt.outcome.handoff
    message = commit_message(attempt.feature, attempt.snapshot.message, handoff.salient_summary if handoff else "")
    commit = mirror.commit(attempt.snapshot, attempt.start, message, mirror.repository.identity())
    mirror.publish(commit, attempt.start)
    return commit
