"""`plan`: an agent that only reads turns a goal into a mission folder, or finds a serial plan's dependencies."""

import os
import re
import shlex
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands.plan_checkpoints import PlanCheckpoints, checkpoint_file
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Unanswered
from fleet_rlm.domain.events import Checking, EventData, Note, Report
from fleet_rlm.domain.feature import Assertion, Feature, dependencies
from fleet_rlm.domain.mission import Asker, Limits, Question
from fleet_rlm.domain.plan import Dependency, Draft, PlannedFeature
from fleet_rlm.domain.sandbox import Mounts
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.formats.features import Plan, parse_features
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent_rules import cut_warnings, read_rules
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.model.budget import BudgetedModel
from fleet_rlm.runtime.prompts import planner, review
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import SendBack, Task
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import discover_tools, read_only, useful_for
from fleet_rlm.verification.change import matcher
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.mirror import Mirror

MAX_GOAL = 30_000
_FROM_A_GOAL = {"mission": str, "contract": list[Assertion], "features": list[PlannedFeature]}
_ACCEPTANCE_SECONDS = 120


def plan_mission(
    app: AppContext,
    goal: str | None,
    features: request.AnyPath | None,
    *,
    repo: request.AnyPath,
    ref: str,
    context_paths: Sequence[request.AnyPath],
    folder: request.AnyPath | None,
    limits: Limits,
    asker: Asker | None,
    report: Report,
    stop: threading.Event,
) -> Draft:
    """Write a mission folder. If the same request was interrupted before, go on from its last step."""
    given, context = _goal_or_plan(goal, features, report), app.context_files(context_paths)
    target = request.absolute([folder or app.home / "plans" / ids.new_id()])[0]
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise FleetError(f"{target} is in the way. Give --out an empty or a new folder.")
    repository, base, remote = app.locate(repo, ref)
    model = resolve.budgeted(app.settings, app.rate_limiter, limits, stop, report)
    with app.work_folder() as work:
        mirror, mounts = Mirror.create(work / "mirror.git", repository, base), app.mounts(work, None, context)
        verifier = app.verifier(mirror, base, app.settings.sandbox, report, given.factory_files)
        file = checkpoint_file(app, os.fspath(repo if remote else repository.root), base, given, mounts.context)
        checkpoints = PlanCheckpoints(file, model.budget, report)
        agent = _Planner(given, target, verifier.stopped_by(stop, report), checkpoints, asker, report)
        try:
            interruptibly(lambda: agent.run(model, mounts, limits.max_steps), stop)
        except (Pause, Stopped) as error:
            if checkpoints.draft is None or isinstance(error, Interrupted):  # The next run may still mend a draft.
                if isinstance(error, Stopped):  # It would stop at the same step again.
                    file.unlink(missing_ok=True)
                spent = "The budget was spent. The progress is saved, so plan again with a higher limit to go on."
                raise FleetError(f"There is no plan. {spent if isinstance(error, BudgetSpent) else error}") from None
    plan = checkpoints.draft
    assert plan
    write_mission(target, plan.features, brief=plan.mission, contract=plan.contract, factory_files=given.factory_files)
    file.unlink(missing_ok=True)
    return plan.replace(folder=target, usage=model.budget.usage)


def _goal_or_plan(goal: str | None, features: request.AnyPath | None, report: Report) -> Plan:
    """Check what is to be planned. A goal becomes the brief of a plan with no features."""
    if (goal is None) == (features is None):
        raise FleetError("Give either a goal, or a plan with --from FILE.")
    if goal is not None:
        if not 0 < len(goal.strip()) <= MAX_GOAL:
            raise FleetError(f"A goal must have 1 to {MAX_GOAL:,} characters. Give long texts with --context.")
        return Plan((), goal)
    dependencies((plan := request.plan_of(features, None)).features)
    for warning in plan.warnings:
        report(Note(text=warning))
    return plan


@dataclass
class _Planner:
    given: Plan
    folder: Path
    verifier: Verifier
    checkpoints: PlanCheckpoints
    asker: Asker | None
    report: Report
    answers: dict[tuple[int, str], str] = field(default_factory=dict)
    """By the number of steps before the question, and its text."""
    is_repeating: bool = False
    """A paused step is being run again, and has not yet reached the question that paused it."""

    def run(self, model: BudgetedModel, mounts: Mounts, max_steps: int) -> None:
        """Run the agent, whose last plan is then `checkpoints.draft`."""
        environments, features = self.verifier.environments, self.given.features
        skills, tree = Skills(environments.base_config), environments.mirror.tree(environments.base)
        unfinished = [feature for feature in features if not feature.closed_as]
        brief = cut_warnings("The mission's text", self.given.brief, planner.MAX_BRIEF)
        for warning in (*read_rules(tree).warnings, *brief):
            self.report(Note(text=warning))
        with closing(SandboxSession(environments, environments.base, mounts)) as sandbox:
            assignment = planner.assignment(
                encodable(self.given.brief), unfinished, tree, self.verifier.gates, skills.all(), str(sandbox.services)
            )
            if staged := sandbox.copy.sandbox.context:
                assignment += f"\n\n{planner.staged(staged)}"
            task = Task(
                instructions=planner.FROM_A_PLAN if features else planner.FROM_A_GOAL,
                assignment=assignment,
                tools=useful_for(read_only(discover_tools(), may_ask=bool(self.asker)), environments, tree),
                max_steps=max_steps,
                outputs={"dependencies": list[Dependency]} if features else _FROM_A_GOAL,
                check=partial(self._check, sandbox, skills),
                ask=self._answer,
                complete=model.complete,
                rules_from=tree,
            )
            while True:
                loop = ReActAdapter(model, self._report_once, self.checkpoints)
                try:
                    return AgentSession(task, sandbox, loop).run()
                except Unanswered as pause:  # The sandbox stays open, and the step is run again with the answer.
                    self.checkpoints.steps, self.checkpoints.window = tuple(loop.steps), loop.window
                    self._ask(str(pause))

    def _check(self, sandbox: SandboxSession, skills: Skills, outputs: dict[str, Any], sent_back: int) -> None:
        try:
            draft = self._linked(outputs) if self.given.features else self._from_a_goal(outputs, sandbox, skills)
            self.checkpoints.draft, problems = draft, draft.problems
        except FleetError as error:
            problems = (str(error),)
        if problems:
            raise SendBack(review.not_submitted(problems), failure=f"The planner could not mend this: {problems[0]}")

    def _from_a_goal(self, outputs: dict[str, Any], sandbox: SandboxSession, skills: Skills) -> Draft:
        specs = [spec.model_dump(mode="json", include=set(PlannedFeature.model_fields)) for spec in outputs["features"]]
        features, contract = parse_features(specs, "The plan"), tuple(outputs["contract"])
        problems = list(_form_problems(features, contract, skills))
        self.report(Checking(what="the plan", command="its acceptance commands, which must fail"))
        sandbox.release()
        runs = self.verifier.runs(self.report)
        base = runs.side("the base", self.verifier.environments.base)
        problems += _acceptance_problems(features, runs, base)
        draft = Draft(folder=self.folder, mission=outputs["mission"], contract=contract, features=features)
        return draft.replace(problems=problems)

    def _linked(self, outputs: dict[str, Any]) -> Draft:
        """Add the submitted dependencies to the user's plan. What the user wrote stays, a `dependsOn` too."""
        plan, needs = self.given, {found.id: found.depends_on for found in outputs["dependencies"]}
        unlinked = [spec.id for spec in plan.features if spec.depends_on is None and not spec.closed_as]
        if missing := [id_ for id_ in unlinked if id_ not in needs]:
            raise FleetError(f"Nothing is said of {', '.join(missing[:20])}.")
        features = [spec.replace(depends_on=needs[spec.id]) if spec.id in unlinked else spec for spec in plan.features]
        dependencies(features)
        return Draft(folder=self.folder, mission=plan.brief, contract=plan.contract, features=tuple(features))

    def _answer(self, text: str) -> str:
        if (key := (len(self.checkpoints.steps), text)) not in self.answers:
            raise Unanswered(text)
        if key == next(reversed(self.answers)):
            self.is_repeating = False
        return self.answers[key]

    def _report_once(self, data: EventData) -> None:
        if not self.is_repeating:
            self.report(data)

    def _ask(self, text: str) -> None:
        stop = self.verifier.environments.stop
        question = Question(id=str(len(self.answers) + 1), feature="the planner", text=text)
        answer = self.asker and self.asker(question, lambda: not stop.is_set())
        if not answer and stop.is_set():  # When planning is resumed, the question is asked again.
            raise Interrupted
        self.answers[len(self.checkpoints.steps), text] = encodable((answer or "").strip()) or planner.NOBODY
        self.is_repeating = True


def _form_problems(features: Sequence[Feature], contract: Sequence[Assertion], skills: Skills) -> Iterator[str]:
    try:
        dependencies(features)
        for feature in features:
            matcher(feature.may_change_tests)
            skills.get(feature.skill_name or "")
    except FleetError as error:
        yield str(error)
    ids = Counter(assertion.id for assertion in contract)
    claims = Counter(id_ for feature in features for id_ in set(feature.fulfills))
    if not contract:
        yield "The contract has no assertion."
    for id_ in ids:
        if ids[id_] > 1 or not re.fullmatch(r"VAL(-[A-Z0-9]+)+-\d+", id_):
            yield f"{id_}: an assertion needs an id of its own, like VAL-AREA-001."
        if claims[id_] != 1:
            yield f"{id_} is in the fulfills of {claims[id_]} features, and must be in exactly one."
    yield from (f"{id_} is in a fulfills, and not in the contract." for id_ in claims if id_ not in ids)


def _acceptance_problems(features: Sequence[Feature], runs: Runs, base: Side) -> Iterator[str]:
    """Find the acceptance commands that prove nothing, as they pass before the work, or that could never pass."""
    for feature in features:
        parsed = {command: f"bash -nc {shlex.quote(command)}" for command in feature.acceptance}
        results = runs.commands(base, [*parsed.values(), *parsed], _ACCEPTANCE_SECONDS)
        for command, check in parsed.items():
            if not results[check].ok:
                yield f"{feature.id}: `{command}` is no shell command: {results[check].output.strip()[:300]}"
            elif results[command].ok:
                yield f"{feature.id}: `{command}` passes before the work, and must fail."
            elif results[command].killed_for:
                yield f"{feature.id}: `{command}` does not end by itself within {_ACCEPTANCE_SECONDS} s."
