"""`plan`: an agent that only looks turns a goal into a mission folder, or finds a serial plan's dependencies."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands import plan_checks
from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.draft import Dependency, Draft, PlannedFeature
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Pause
from fleet_rlm.domain.events import Checking, Note, Report
from fleet_rlm.domain.feature import Feature, dependencies
from fleet_rlm.domain.mission import Limits, Question
from fleet_rlm.domain.sandbox import Mounts
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.formats.features import Plan, parse_features
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator.runner import Asker
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent.signatures import assigned
from fleet_rlm.runtime.model.meter import Meter
from fleet_rlm.runtime.prompts import planner, review
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.solo import Solo
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import discover_tools, read_only
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.mirror import Mirror

MAX_GOAL, MAX_SEND_BACKS = 30_000, 3
_FROM_A_GOAL = {"mission": str, "contract": list[Assertion], "features": list[PlannedFeature]}


@dataclass(frozen=True)
class PlanRequest:
    given: str | Plan
    """A goal, or a plan that lacks only its dependencies."""
    repo: str
    ref: str
    context: Sequence[Path]
    folder: Path
    limits: Limits


def plan(app: AppContext, job: PlanRequest, asker: Asker | None, report: Report, stop: threading.Event) -> Draft:
    if isinstance(job.given, str) and not 0 < len(job.given.strip()) <= MAX_GOAL:
        raise FleetError(f"A goal must have 1 to {MAX_GOAL:,} characters. Give long texts with --context.")
    if isinstance(job.given, Plan):
        dependencies(job.given.features)
        for warning in job.given.warnings:
            report(Note(text=warning))
    if job.folder.exists() and not (job.folder.is_dir() and not any(job.folder.iterdir())):
        raise FleetError(f"{job.folder} is in the way. Give --out an empty or a new folder.")
    repository, base, _ = app.locate(job.repo, job.ref)
    meter = Meter(app.settings, app.rate_limiter, job.limits, stop, report)
    with app.work_folder() as folder:
        mirror, factory_files = (
            Mirror.create(folder / "mirror.git", repository, base),
            {} if isinstance(job.given, str) else job.given.factory_files,
        )
        verifier = app.verifier(mirror, base, app.settings.sandbox, report, factory_files).stopped_by(stop, report)
        host = _Planner(job, verifier, meter, asker, report)
        try:
            interruptibly(lambda: host.work(app.mounts(folder, None, job.context)), stop)
        except (Pause, Stopped) as error:
            if host.made is None:
                spent = "The budget was spent. Plan again with a higher one."
                raise FleetError(f"There is no plan. {spent if isinstance(error, BudgetSpent) else error}") from None
    made = host.made
    assert made
    write_mission(job.folder, made.features, brief=made.brief, contract=made.contract, factory_files=made.factory_files)
    about = {"contract": made.contract, "features": made.features, "problems": made.warnings}
    return Draft(folder=job.folder, mission=made.brief, usage=meter.state.usage, **about)


class _Planner:
    def __init__(self, job: PlanRequest, verifier: Verifier, meter: Meter, asker: Asker | None, report: Report) -> None:
        self._job, self._verifier, self._meter, self._asker, self._report = job, verifier, meter, asker, report
        self._environments, self._skills = verifier.environments, Skills(verifier.environments.base_config)
        self._sent_back = self._asked = 0
        self.made: Plan | None = None
        """The last one that was submitted, with its problems as warnings."""

    def work(self, mounts: Mounts) -> None:
        given, environments = self._job.given, self._environments
        goal, features = (given, ()) if isinstance(given, str) else (given.brief, given.features)
        outputs: dict[str, Any] = {"dependencies": list[Dependency]} if features else _FROM_A_GOAL
        signature = assigned(planner.FROM_A_PLAN if features else planner.FROM_A_GOAL, outputs)
        agent = FleetAgent(read_only(discover_tools(), may_ask=True), self._job.limits.max_steps, signature=signature)
        make_context = partial(ToolContext, stop=environments.stop, ask=self._ask, complete=self._meter.complete)
        attempt = Attempt(mission="", feature="", number=1, start=environments.base)
        with closing(SandboxSession(environments, attempt, mounts, make_context)) as self._session:
            unfinished, tree = [it for it in features if not it.closed_as], environments.mirror.tree(environments.base)
            opening = planner.assignment(
                encodable(goal), unfinished, tree, self._verifier.gates, self._skills.all(), str(self._session.services)
            )
            if staged := self._session.copy.sandbox.context:
                opening += f"\n\n{planner.staged(staged)}"
            ReActAdapter(self._meter, Solo(self._session, environments.stop, self._submit), self._report).run(
                agent, opening
            )

    def _submit(self, outputs: dict[str, Any]) -> str | None:
        given = self._job.given
        try:
            self.made = (
                self._from_a_goal(outputs) if isinstance(given, str) else _linked(given, outputs["dependencies"])
            )
            problems = self.made.warnings
        except FleetError as error:
            problems = (str(error),)
        self._sent_back += 1
        if problems and self._sent_back > MAX_SEND_BACKS:
            raise Stopped(f"The planner could not mend this: {problems[0]}")
        return review.not_submitted(problems) if problems else None

    def _from_a_goal(self, outputs: dict[str, Any]) -> Plan:
        specs = [it.model_dump(mode="json", include=set(PlannedFeature.model_fields)) for it in outputs["features"]]
        features, contract = parse_features(specs, "The plan"), tuple(outputs["contract"])
        problems = list(plan_checks.of_form(features, contract, self._skills))
        self._report(Checking(what="the plan", command="its acceptance commands, which must fail"))
        self._session.release()
        runs = self._verifier.runs(self._report)
        problems += plan_checks.of_acceptance(features, runs, runs.side("the base", self._environments.base))
        return Plan(features, outputs["mission"], tuple(problems), contract)

    def _ask(self, text: str) -> str:
        self._asked += 1
        question, stop = Question(id=str(self._asked), feature="the planner", text=text), self._environments.stop
        answer = self._asker and self._asker(question, lambda: not stop.is_set())
        return str(encodable((answer or "").strip())) or planner.NOBODY


def _linked(plan: Plan, found: Sequence[Dependency]) -> Plan:
    """What the user has written stays, a `dependsOn` too."""
    needs = {it.id: it.depends_on for it in found}
    open_ = [it.id for it in plan.features if it.depends_on is None and not it.closed_as]
    if missing := [it for it in open_ if it not in needs]:
        raise FleetError(f"Nothing is said of {', '.join(missing[:20])}.")
    features: list[Feature] = [it.replace(depends_on=needs[it.id]) if it.id in open_ else it for it in plan.features]
    dependencies(features)
    return replace(plan, features=tuple(features), warnings=())
