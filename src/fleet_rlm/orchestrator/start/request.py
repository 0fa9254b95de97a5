"""From what a caller asks for to a mission's order."""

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
from fleet_rlm.domain.mission import FINISHED, Limits, MissionConfig
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.features import Plan, parse_features, read_plan
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.orchestrator.views import status
from fleet_rlm.workspace import staging
from fleet_rlm.workspace.home_manifest import in_use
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
        return _with_projects(_without_validators(read_plan(Path(features))))
    if task is not None and not task.strip():
        raise FleetError("--task is empty. Say what is to be built.")
    given = list(features) if features is not None else [{"id": "task", "description": task}]
    return _with_projects(Plan(parse_features(encodable(given), "The plan")))


def _with_projects(plan: Plan) -> Plan:
    """A relative `project` counts from this folder, else from the plan's."""

    def found(project: str) -> str:
        beside = plan.file.parent / project if plan.file else expanded(project)
        return str((beside if os.path.isdir(beside) and not os.path.isdir(project) else expanded(project)).absolute())  # noqa: PTH112

    features = (
        it.replace(project=found(it.project)) if it.project and it.skill_name in (None, ROUND_SKILL) else it
        for it in plan.features
    )
    return replace(plan, features=tuple(features))


def _without_validators(plan: Plan) -> Plan:
    """Factory lists its own reviews among the features. They build nothing, and ours take their place."""
    theirs = [it.id for it in plan.features if it.skill_name in _VALIDATORS and not it.closed_as]
    if not theirs:
        return plan
    features = tuple(it.replace(status="cancelled") if it.id in theirs else it for it in plan.features)
    said = f"Factory's validators are left out, since each milestone is reviewed anyway: {', '.join(theirs[:10])}"
    return replace(plan, features=features, warnings=(*plan.warnings, said))


def absolute(paths: Sequence[AnyPath]) -> tuple[Path, ...]:
    return tuple(expanded(it).absolute() for it in ([paths] if isinstance(paths, str | os.PathLike) else paths))


def checked_concurrency(number: int | None) -> int | None:
    if number is not None and not 1 <= number <= MAX_BATCH_CONCURRENCY:
        raise FleetError(f"batch_concurrency is {number}. Give 1 to {MAX_BATCH_CONCURRENCY}.")
    return number


def renew_loans(app: AppContext, store: Store, mission: str, limits: Mapping[str, float | None]) -> None:
    """Before a resume, check that all that was lent is still there, and store the names of what is lent anew."""
    with store.edit(mission) as tx:
        if tx.state.status not in FINISHED and not status.is_running(tx):
            tx.config = _with_loans(app, tx.config, tx.config.limits.with_changes(limits))


def _with_loans(app: AppContext, config: MissionConfig, limits: Limits) -> MissionConfig:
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
    repo: str
    ref: str
    skill: str
    limits: Limits
    push: bool = False
    context: tuple[Path, ...] = ()
    batch_concurrency: int | None = None
    record: AnyPath | None = None
    replay: AnyPath | None = None

    @cached_property
    def digest(self) -> str:
        repo = Remote.at(self.repo).url if is_url(self.repo) else os.path.realpath(self.repo)
        parts = [*(it.model_dump_json(exclude_defaults=True) for it in (*self.plan.features, self.limits)), repo]
        parts += [self.plan.brief, self.ref, self.skill, *map(str, (self.push, self.batch_concurrency, *self.context))]
        return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()

    def config(self, app: AppContext) -> tuple[MissionConfig, Plan, Remote | None]:
        """Fetches a URL. The plan gets a copy of any manifest in the home, so that later edits do not reach it."""
        dependencies(self.plan.features)
        staging.gather(self.context)
        if self.push and not is_url(self.repo):
            raise FleetError("--push is for a --repo that is a URL. From a checkout of yours, `git push` the branch.")
        repository, base, remote = app.locate(self.repo, self.ref)
        factory_files, kept = app.with_home_manifest(repository, self.plan.factory_files)
        plan = (
            replace(self.plan, factory_files=factory_files, warnings=(*self.plan.warnings, in_use(kept)))
            if kept
            else self.plan
        )
        config = MissionConfig(
            manifest=kept,
            repo=repository.root,
            url=remote.url if remote else None,
            push=self.push,
            base=base,
            volume=app.volume_for(repository, remote),
            context=self.context,
            batch_concurrency=checked_concurrency(self.batch_concurrency),
            request=self.digest,
            sandbox=app.settings.sandbox,
            skill=self.skill,
            limits=self.limits,
            brief=self.plan.brief,
            record=Path(self.record).resolve() if self.record else None,
            replay=Path(self.replay).resolve() if self.replay else None,
        )
        return _with_loans(app, config, self.limits), plan, remote
