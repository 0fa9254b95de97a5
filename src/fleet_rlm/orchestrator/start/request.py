"""Turns a caller's arguments into a plan and a mission's config."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import ROUND_SKILL, Feature, dependencies
from fleet_rlm.domain.forge import WatchOrigin
from fleet_rlm.domain.mcp import McpChoice
from fleet_rlm.domain.mission import Limits, MissionConfig
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.features import parse_features
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.workspace import staging
from fleet_rlm.workspace.home_manifest import usage_note
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url

AnyPath = str | os.PathLike[str]
Features = AnyPath | Sequence[Feature | Mapping[str, Any]]
MAX_BATCH_CONCURRENCY = 64
_VALIDATORS = ("scrutiny-validator", "user-testing-validator")


def plan_of(features: Features | None, task: str | None) -> Plan:
    if (features is None) == (task is None):
        raise FleetError("Give either a features file or --task TEXT.")
    if isinstance(features, str | os.PathLike):
        from fleet_rlm.formats.plan_files import read_plan  # A single task starts faster without the readers.

        return _with_projects(_without_validators(read_plan(Path(features))))
    if task is not None and not task.strip():
        raise FleetError("--task is empty. Say what is to be built.")
    given = list(features) if features is not None else [{"id": "task", "description": task}]
    return _with_projects(Plan(parse_features(encodable(given), "The plan")))


def _with_projects(plan: Plan) -> Plan:
    """Make each `project` absolute. A relative one counts from the current folder, else from the plan's."""

    def located(feature: Feature) -> Feature:
        if not (project := feature.project) or feature.skill_name not in (None, ROUND_SKILL):
            return feature
        beside = plan.file.parent / project if plan.file else expanded(project)
        folder = beside if os.path.isdir(beside) and not os.path.isdir(project) else expanded(project)  # noqa: PTH112
        return feature.replace(project=str(folder.absolute()))

    return replace(plan, features=tuple(map(located, plan.features)))


def _without_validators(plan: Plan) -> Plan:
    """Cancel the reviews that Factory lists among the features. They build nothing, and ours take their place."""
    validators = [
        feature.id for feature in plan.features if feature.skill_name in _VALIDATORS and not feature.closed_as
    ]
    if not validators:
        return plan
    features = tuple(
        feature.replace(status="cancelled") if feature.id in validators else feature for feature in plan.features
    )
    note = f"Factory's validators are left out, since each milestone is reviewed anyway: {', '.join(validators[:10])}"
    return replace(plan, features=features, warnings=(*plan.warnings, note))


def absolute(paths: Sequence[AnyPath]) -> tuple[Path, ...]:
    return tuple(expanded(path).absolute() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths))


def checked_concurrency(number: int | None) -> int | None:
    if number is not None and not 1 <= number <= MAX_BATCH_CONCURRENCY:
        raise FleetError(f"batch_concurrency is {number}. Give 1 to {MAX_BATCH_CONCURRENCY}.")
    return number


def with_loans(app: AppContext, config: MissionConfig, limits: Limits) -> MissionConfig:
    """Check that all that is lent can be read, and add its names to the config."""
    repository = Repository.at(config.repo)
    app.lent(repository, config.base, config=config)
    loans = tuple(grant.loan for grant in app.granted(repository, config.loans))
    if loans and not limits.workers:
        raise FleetError(
            "--workers 0 leaves all work to other machines, which get no lent file or variable. Give at least 1."
        )
    return config.replace(loans=loans)


@dataclass(frozen=True)
class MissionRequest:
    plan: Plan
    repo: AnyPath
    ref: str
    skill: str
    limits: Limits
    push: bool = False
    context: tuple[Path, ...] = ()
    batch_concurrency: int | None = None
    record: AnyPath | None = None
    replay: AnyPath | None = None
    program: str = ""
    issue: str | None = None
    watch: WatchOrigin | None = None

    @cached_property
    def digest(self) -> str:
        repo = os.fspath(self.repo)
        parts = [part.model_dump_json(exclude_defaults=True) for part in (*self.plan.features, self.limits)]
        parts.append(Remote.at(repo).url if is_url(repo) else os.path.realpath(repo))
        parts += [self.plan.brief, self.ref, self.skill, *map(str, (self.push, self.batch_concurrency, *self.context))]
        parts += [self.program] if self.program else []
        return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()

    def resolve(self, app: AppContext) -> tuple[MissionConfig, Plan, Remote | None]:
        """Check the request, fetch a URL, and copy any manifest in the home into the plan, safe from later edits."""
        plan, repo = self.plan, os.fspath(self.repo)
        dependencies(plan.features)
        staging.gather(self.context)
        if self.push and not is_url(repo):
            raise FleetError("--push is for a --repo that is a URL. From a checkout, use `git push` or `fleet-rlm pr`.")
        repository, base, remote = app.locate(repo, self.ref, with_token=bool(self.issue))
        factory_files, kept = app.with_home_manifest(repository, plan.factory_files)
        if kept:
            plan = replace(plan, factory_files=factory_files, warnings=(*plan.warnings, usage_note(kept)))
        config = MissionConfig(
            manifest=kept,
            repo=repository.root,
            url=remote.url if remote else None,
            push=self.push,
            issue=self.issue,
            watch=self.watch,
            base=base,
            base_ref=repository.branch_named(f"refs/remotes/origin/{self.ref}" if remote else self.ref),
            volume=app.volume_for(repository, remote),
            context=self.context,
            batch_concurrency=checked_concurrency(self.batch_concurrency),
            request=self.digest,
            sandbox=app.settings.sandbox,
            skill=self.skill,
            agent=app.settings.agent,
            program=self.program,
            limits=self.limits,
            brief=plan.brief,
            mcp=None if self.replay else McpChoice(),
            record=Path(self.record).resolve() if self.record else None,
            replay=Path(self.replay).resolve() if self.replay else None,
        )
        return with_loans(app, config, self.limits), plan, remote
