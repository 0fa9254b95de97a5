"""`verify`: a verdict on anyone's change, outside any mission."""

import os
from pathlib import Path
from threading import Event

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Finding, Verdict
from fleet_rlm.formats.handoffs import read_handoff
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.orchestrator.start.request import AnyPath
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification import rules
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.tree import Tree


def judge(
    app: AppContext,
    repo: AnyPath,
    revisions: tuple[str | None, str | None],
    feature: AnyPath | Feature | None,
    handoff: AnyPath | Handoff | None,
    report: Report,
    *,
    coverage: bool,
    stop: Event | None,
) -> Verdict:
    """Verify the change between `revisions`, a base and a head. With no head, the change is the working tree."""
    repo, stop = os.fspath(repo), stop or Event()
    repository, revisions = _fetched(app, repo, *revisions) if is_url(repo) else (Repository.at(repo), revisions)
    old, new = _commits(repository, *revisions)
    wanted = _spec(feature, Tree(repository.git, old))
    claims = handoff if isinstance(handoff, Handoff | None) else read_handoff(Path(handoff))
    lent = app.lent(repository, old, new)
    with app.work_folder() as folder:
        mirror = Mirror.create(folder / "mirror.git", repository, old, new)
        verifier = app.verifier(mirror, old, app.settings.sandbox, report, lent=lent).stopped_by(stop, report)
        head = mirror.working_tree(new) if revisions[1] is None else new
        try:
            return rules.judge(verifier.examine(old, head, wanted, report, handoff=claims, coverage=coverage))
        except (FleetError, OSError, Outage, Interrupted) as error:
            return Verdict.of([Finding(rule="no-evidence", severity="error", message=encodable(str(error)))])


def _fetched(app: AppContext, url: str, base: str | None, head: str | None) -> tuple[Repository, tuple[str, str]]:
    if base is None or head is None:
        raise FleetError("A URL has no working tree to judge. Give both --base and --head.")
    clone, old, remote = app.locate(url, base)
    assert remote
    return clone, (old, remote.resolve(clone, head))


def _commits(repository: Repository, base: str | None, head: str | None) -> tuple[str, str]:
    """Return the commit at which head left the base, as in a pull request's diff, and head's commit."""
    if base is None and head is not None:
        raise FleetError("--head needs --base: the branch or commit that the change is to be merged into.")
    old, new = (repository.resolve("HEAD" if revision is None else revision) for revision in (base, head))
    if fork := repository.git.maybe("merge-base", old, new):
        return fork, new
    if repository.path_of("shallow").exists():
        raise FleetError(
            f"This shallow clone does not show where {head or 'HEAD'} left {base}. Run `git fetch --unshallow`."
        )
    return old, new


def _spec(feature: AnyPath | Feature | None, base: Tree) -> Feature:
    """Return the feature with what its skill adds, if the skill can be found."""
    if not isinstance(feature, Feature | None):
        features = read_plan(path := Path(feature)).features
        if len(features) != 1:
            raise FleetError(f"{path} holds {len(features)} features. Give --feature a file with the one to judge.")
        feature = features[0]
    feature = feature or Feature(id="change", description="A change without a spec.")
    skill = Skills(base).find(feature.skill_name) if feature.skill_name else None
    return skill.applied_to(feature) if skill else feature
