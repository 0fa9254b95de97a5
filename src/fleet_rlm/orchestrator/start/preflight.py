"""What is checked before a mission is stored."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import find_test_gate
from fleet_rlm.domain.mission import MissionConfig, branch_of
from fleet_rlm.domain.text import count, encodable, one_line
from fleet_rlm.formats.features import capped
from fleet_rlm.formats.manifest import MANIFEST, manifest_warnings, parse_known_failures, parse_services
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations.git import Git
from fleet_rlm.runtime.agent_rules import cut_warnings, read_rules
from fleet_rlm.runtime.skills import BASE_SKILL, Skills
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.patterns import matcher, test_matcher
from fleet_rlm.workspace import missing_files, signing
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Overlaid, Tree

MIN_GIT = (2, 38)
"""For `merge-tree --write-tree`."""


def git() -> str:
    """Return git's version, or refuse one that is too old."""
    version = Git(Path("/"))("--version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_GIT:
        raise FleetError(f"{version} is too old. Install {'.'.join(map(str, MIN_GIT))} or later.")
    return version


def check_features(
    app: AppContext, repository: Repository, tree: Tree, config: MissionConfig, features: Sequence[Feature]
) -> list[str]:
    """Refuse features that no worker could do, and return their skills' warnings."""
    for feature in features:
        matcher([*feature.off_limits, *feature.may_change_tests])
    to_build, skills = [feature for feature in features if not feature.closed_as], Skills(tree)
    names = {BASE_SKILL, *(feature.skill_name or config.skill for feature in to_build)}
    notes = [warning for name in sorted(names) for warning in skills.get(name).warnings]
    worker_for = cache(lambda skill, agent: app.worker_for(skill, agent, config))
    for feature in to_build:
        worker_for(feature.skill_name or config.skill, config.agent_for(feature)).check(feature, repository)
    for agent in sorted(filter(app.settings.signs_in, set(map(config.agent_for, to_build)))):
        notes.append(
            f"{agent} uses your sign-in. Any command in its sandbox can read that, and its tokens and cost are not "
            "counted." + ("" if app.settings.model else " Nothing is reviewed, since FLEET_RLM_MODEL is not set.")
        )
    return notes


def check(app: AppContext, repository: Repository, mission: str, config: MissionConfig, plan: Plan) -> list[str]:
    """Refuse what could not work, and return notes on what the user should know."""
    branch, features, network = branch_of(mission), plan.features, app.settings.network
    tree = Overlaid(repository.git, config.base, plan.factory_files)
    refs = [f"refs/heads/{branch}", *([f"refs/remotes/origin/{branch}"] if config.url else [])]
    git()
    if clash := repository.git("for-each-ref", "--count=1", "--format=%(refname:short)", *refs):
        raise ConflictError(f"The id {mission} is in use: the branch {clash} exists. Choose another --id.")
    if repository.find("refs/heads/fleet"):
        raise FleetError(f"A branch named fleet is in the way of {branch}. Rename it: `git branch -m fleet NAME`.")
    repository.identity()
    test_matcher(parse_known_failures(tree.text(MANIFEST)))
    notes = check_features(app, repository, tree, config, features)
    if find_test_gate(find_gates(tree)) is None:
        notes.append(
            "No test command was found, so each change will wait for your review. Try `fleet-rlm init --explore`."
        )
    if not config.url and (paths := repository.uncommitted()):
        some = one_line(", ".join(paths[:5]), 120) + (", …" if len(paths) > 5 else "")
        notes.append(f"The mission does not see your uncommitted changes to {count(len(paths), 'path')}: {some}")
    if plan.file and any(feature.acceptance for feature in features) and _is_committed(plan.file, repository, tree):
        notes.append(
            f"{plan.file} is in the repository, so workers can read its acceptance commands. Keep it elsewhere."
        )
    notes += capped(read_rules(tree).warnings)
    notes += cut_warnings("The mission's text", config.brief or tree.prose(".factory/mission.md"))
    notes += missing_files.notes(repository, config.base)
    if problem := signing.problem(repository):
        notes.append(f"{problem} Until then, verified changes wait and do not land.")
    notes += capped(list(manifest_warnings(tree.text(MANIFEST))))
    if parse_services(tree.text(MANIFEST)) and (config.sandbox == "none" or (network and config.sandbox == "local")):
        notes.append("The manifest's services are not started, since these sandboxes share this machine's ports.")
    if config.replay:
        notes.append(
            "The model's replies are a recording, and no model is called. "
            "The sandbox, tools, tests, verifier and commits are real."
        )
    if config.url and not config.push:
        notes.append(f"Without --push, the branch stays in the clone at {repository.root}.")
    if config.sandbox == "none":
        notes.append("There is no sandbox: the worker's commands run as you, with your files and your network.")
    return list(encodable(notes))


def _is_committed(file: Path, repository: Repository, tree: Overlaid) -> bool:
    file, root = file.resolve(), repository.root.resolve()
    return file.is_relative_to(root) and file.relative_to(root).as_posix() in tree
