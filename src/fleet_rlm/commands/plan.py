"""`plan`: an agent that only reads turns a goal into a mission folder, revises a plan, or finds its dependencies."""

import os
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands.plan_checkpoints import PlanCheckpoints, checkpoint_file
from fleet_rlm.commands.plan_checks import acceptance_problems, form_problems
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Unanswered
from fleet_rlm.domain.events import Checking, EventData, Note, Report
from fleet_rlm.domain.feature import Assertion, Feature, dependencies
from fleet_rlm.domain.mission import Asker, Limits, Question
from fleet_rlm.domain.plan import Dependency, Draft, PlannedFeature
from fleet_rlm.domain.sandbox import Mounts
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.formats.features import parse_features
from fleet_rlm.formats.model import Plan
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent_rules import cut_warnings, read_rules
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.mcp.toolset import McpToolset
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.model.budget import BudgetedModel
from fleet_rlm.runtime.prompts import planner, review
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import SendBack, Task
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import discover_tools, read_only, useful_for
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.mirror import Mirror

MAX_GOAL = 30_000
MAX_REVISED = 100_000
"""The most characters in a plan that the planner revises, since it has to write all of it again."""
_WHOLE_PLAN = {"mission": str, "contract": list[Assertion], "features": list[PlannedFeature]}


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
    (given, change), context = _goal_or_plan(goal, features, report), app.context_files(context_paths)
    target = request.absolute([folder or app.home / "plans" / ids.new_id()])[0]
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise FleetError(f"{target} is in the way. Give --out an empty or a new folder.")
    repository, base, remote = app.locate(repo, ref)
    model = resolve.budgeted(app.settings, app.rate_limiter, limits, stop, report)
    with app.work_folder() as work, closing(McpToolset(choice.configured(app.settings))) as mcp_tools:
        mirror, mounts = Mirror.create(work / "mirror.git", repository, base), app.mounts(work, None, context)
        verifier = app.verifier(mirror, base, app.settings.sandbox, report, given.factory_files)
        place = os.fspath(repo if remote else repository.root)
        file = checkpoint_file(app, place, base, given, change, mounts.context)
        checkpoints = PlanCheckpoints(file, model.budget, report)
        agent = _Planner(given, change, target, verifier.stopped_by(stop, report), checkpoints, asker, report)
        try:
            interruptibly(lambda: agent.run(model, mounts, mcp_tools, limits.max_steps), stop)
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


def _goal_or_plan(goal: str | None, features: request.AnyPath | None, report: Report) -> tuple[Plan, str]:
    """Return the plan to start from, and any change to make to it. A goal alone is a plan with only a brief."""
    if goal is None and features is None:
        raise FleetError("Give a goal, or a plan with --from FILE.")
    if goal is not None and not 0 < len(goal.strip()) <= MAX_GOAL:
        what = "goal" if features is None else "change"
        raise FleetError(f"A {what} must have 1 to {MAX_GOAL:,} characters. Give long texts with --context.")
    if features is None:
        return Plan((), goal or ""), ""
    plan, change = request.plan_of(features, None), encodable(goal or "")
    if not change:
        dependencies(plan.features)
    elif sum(map(len, planner.revision_sections("", plan.brief, plan.contract, plan.features).values())) > MAX_REVISED:
        raise FleetError(f"The planner revises a plan of at most {MAX_REVISED:,} characters. Edit this one by hand.")
    for warning in plan.warnings:
        report(Note(text=warning))
    return plan, change


@dataclass
class _Planner:
    given: Plan
    change: str
    """What the user wants changed in the given plan, if anything."""
    folder: Path
    verifier: Verifier
    checkpoints: PlanCheckpoints
    asker: Asker | None
    report: Report
    answers: dict[tuple[int, str], str] = field(default_factory=dict)
    """By the number of steps before the question, and its text."""
    is_repeating: bool = False
    """A paused step is being run again, and has not yet reached the question that paused it."""

    def run(self, model: BudgetedModel, mounts: Mounts, mcp_tools: McpToolset, max_steps: int) -> None:
        """Run the agent, whose last plan is then `checkpoints.draft`."""
        environments = self.verifier.environments
        skills, tree = Skills(environments.base_config), environments.mirror.tree(environments.base)
        instructions, sections = self._prompt()
        brief = () if self.change else cut_warnings("The mission's text", self.given.brief, planner.MAX_BRIEF)
        for warning in (*read_rules(tree).warnings, *brief):
            self.report(Note(text=warning))
        with closing(SandboxSession(environments, environments.base, mounts)) as sandbox:
            assignment = planner.assignment(sections, tree, self.verifier.gates, skills.all(), str(sandbox.services))
            if staged := sandbox.copy.sandbox.context:
                assignment += f"\n\n{planner.staged(staged)}"
            tools = useful_for(read_only(discover_tools(), may_ask=bool(self.asker)), environments, tree)
            task = Task(
                instructions=instructions,
                assignment=assignment,
                tools=mcp_tools.added_to(tools, environments.stop, self.report, read_only=True),
                max_steps=max_steps,
                outputs={"dependencies": list[Dependency]} if self._only_links else _WHOLE_PLAN,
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

    @property
    def _only_links(self) -> bool:
        return bool(self.given.features) and not self.change

    def _prompt(self) -> tuple[str, dict[str, str]]:
        """Return the instructions, and the sections with which the assignment begins."""
        plan = self.given
        if self.change:
            return planner.REVISING, planner.revision_sections(self.change, plan.brief, plan.contract, plan.features)
        sections = planner.goal_sections(plan.brief, [feature for feature in plan.features if not feature.closed_as])
        return planner.FROM_A_PLAN if self._only_links else planner.FROM_A_GOAL, sections

    def _check(self, sandbox: SandboxSession, skills: Skills, outputs: dict[str, Any], sent_back: int) -> None:
        try:
            draft = self._linked(outputs) if self._only_links else self._whole(outputs, sandbox, skills)
            self.checkpoints.draft, problems = draft, draft.problems
        except FleetError as error:
            problems = (str(error),)
        if problems:
            raise SendBack(review.not_submitted(problems), failure=f"The planner could not mend this: {problems[0]}")

    def _whole(self, outputs: dict[str, Any], sandbox: SandboxSession, skills: Skills) -> Draft:
        features, contract = _merged(self.given.features, outputs["features"]), tuple(outputs["contract"])
        draft = Draft(folder=self.folder, mission=outputs["mission"], contract=contract, features=features)
        problems = list(form_problems(draft, self.given, skills))
        self.report(Checking(what="the plan", command="its acceptance commands, which must fail"))
        sandbox.release()
        runs = self.verifier.runs(self.report)
        base = runs.side("the base", self.verifier.environments.base)
        return draft.replace(problems=[*problems, *acceptance_problems(features, runs, base)])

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


def _merged(earlier: Sequence[Feature], submitted: Sequence[PlannedFeature]) -> tuple[Feature, ...]:
    """Return the submitted features, with all of the earlier plan that the planner cannot write.

    That is its completed features, and fields such as `offLimits`, which only the user sets.
    """
    known = {feature.id: feature.model_dump(mode="json", exclude={"status"}) for feature in earlier}
    completed = {feature.id for feature in earlier if feature.closed_as == "completed"}
    specs = [
        known.get(spec.id, {}) | spec.model_dump(mode="json", include=set(PlannedFeature.model_fields))
        for spec in submitted
        if spec.id not in completed
    ]
    return (*(feature for feature in earlier if feature.id in completed), *parse_features(specs, "The plan"))
