"""The worker that runs a refactoring round as a feature. The mission's verifier judges its change on the branch."""

from contextlib import ExitStack, suppress
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.attempt import Outcome, Snapshot
from fleet_rlm.domain.errors import BusyError, FleetError, Interrupted
from fleet_rlm.domain.events import Judged
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff, InteractiveCheck, Verification
from fleet_rlm.domain.refactoring import Run
from fleet_rlm.integrations.git import GitError
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.refactor import comparing, tiers
from fleet_rlm.refactor.answers import Answers
from fleet_rlm.refactor.context import ProjectContext, opened
from fleet_rlm.refactor.project import Project
from fleet_rlm.refactor.rounds import EditOptions, Round
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS
from fleet_rlm.verification import merges, rules
from fleet_rlm.workers.protocol import AttemptContext
from fleet_rlm.workspace import lfs
from fleet_rlm.workspace.mirror import FilterError
from fleet_rlm.workspace.repository import Repository


class RoundWorker:
    def __init__(self, app: AppContext) -> None:
        self._app = app

    def check(self, feature: Feature, repository: Repository) -> None:
        """Accept only a project of this repository. All refusals read alike, since a server's client may name any."""
        with suppress(FleetError, OSError, ValueError):
            if feature.project and Path(Project.at(feature.project).plan().repo.path).resolve() == repository.root:
                return
        raise FleetError(
            f"Feature {feature.id!r} needs `project`: the folder that `fleet-rlm refactor init` made from "
            f"{repository.root}. `fleet-rlm refactor status FOLDER` checks one."
        )

    def run(self, context: AttemptContext) -> tuple[Outcome, Snapshot | None]:
        project = Project.at(context.feature.project or "")
        with ExitStack() as stack:
            _lock(project, context, stack)
            project_context = stack.enter_context(opened(self._app, project, context.stop, context.report))
            run = _earlier_run(project, context) or _next_run(project, project_context, context)
            if not run or run.error:
                why = f"Round {run.round} did not pass. {run.error}" if run else f"{project.root} has no round left."
                return _failure(why), None
            assert run.steps.commit_or_revert
            patch = project_context.patch(run.steps.plan_round.before, run.steps.commit_or_revert.commit_hash)
            edit = (run.steps.refactor and run.steps.refactor.commit) or ""
            message = project_context.mirror.git("log", "-1", "--format=%B", edit)
        mirror, start = context.verifier.environments.mirror, context.attempt.start
        with mirror.git.temporary_index(start, mirror.path) as env:
            try:
                mirror.git("apply", "--cached", "--whitespace=nowarn", stdin=patch, env=env)
            except GitError as error:
                return _failure(f"Round {run.round} passed, but does not fit the branch: {error.said}"), None
            files = Snapshot(tree=mirror.git("write-tree", env=env), message=message)
        try:
            head, handoff = mirror.commit(files, start), _handoff(run)
        except FilterError as error:
            return _failure(f"Round {run.round} passed, but cannot land: {error.said}"), None
        # The snapshot holds only pointers, so their objects must outlast this process.
        objects = lfs.pointers(mirror.tree(head), mirror.tree(head).changed_since(mirror.tree(start))).values()
        mirror.users_lfs_store.copy_from(project_context.code_mirror.users_lfs_store, objects)
        evidence = context.verifier.examine(start, head, context.feature, context.report)
        verdict = tiers.without_tests(rules.judge(evidence))
        context.report(Judged(verdict=verdict))
        outcome = outcomes.from_verdict(context.attempt.replace(sent_back=MAX_SEND_BACKS), handoff, verdict)
        assert outcome
        if outcome.result == "failed":
            reason = f"Round {run.round} passed in its project, and the verifier rejects it on the branch."
            outcome = outcome.replace(reason=reason)
        return outcome.replace(tests=merges.gained(evidence)), files.replace(pack=mirror.pack(head, start))


def _lock(project: Project, context: AttemptContext, stack: ExitStack) -> None:
    while True:
        with suppress(BusyError):
            return stack.enter_context(project.locked())
        if context.stop.wait(0.5):
            raise Interrupted


def _earlier_run(project: Project, context: AttemptContext) -> Run | None:
    """Return the round that this feature has run already, if any.

    A feature is one round, however often a crash or a conflict sends it back. Only a person's retry is another.
    """
    attempt, finished = context.attempt, (run for run in project.runs() if run.steps.finalize)
    own = [run for run in finished if run.origin and run.origin[:2] == (attempt.mission, attempt.feature)]
    if not own or not (last := own[-1]).origin or _changed_nothing(last):
        return None
    return None if last.error and context.is_fresh and last.origin[2] != attempt.number else last


def _next_run(project: Project, project_context: ProjectContext, context: AttemptContext) -> Run | None:
    attempt, feature = context.attempt, context.feature
    origin = attempt.mission, attempt.feature, attempt.number
    options = EditOptions(lambda: context.model, context.max_steps, feature.off_limits, feature.description, origin)
    while (run := Round(project, project_context, Answers(yes=True), options).run()) and _changed_nothing(run):
        pass
    return run


def _changed_nothing(run: Run) -> bool:
    return not run.error and not (run.steps.refactor and run.steps.refactor.commit)


def _failure(why: str) -> Outcome:
    return outcomes.from_handoff(Handoff(salient_summary=why, success_state="failure"))


def _handoff(run: Run) -> Handoff:
    assert run.steps.refactor and run.steps.verify
    checks = tuple(
        InteractiveCheck(
            action=f"Tier {tier.tier}, {tiers.NAMES[tier.tier]}",
            observed=" ".join([f"{tier.result}.", *tier.notes, *map(comparing.describe, tier.deltas)]),
        )
        for tier in run.steps.verify.tiers
    )
    summary = f"Round {run.round} passed: {run.steps.refactor.summary}"
    return Handoff(salient_summary=summary, verification=Verification(interactive_checks=checks))
