"""Runs one round, from whichever step its `run.json` has reached."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleet_rlm.analysis import import_errors
from fleet_rlm.domain.errors import ConflictError, FleetError, Unanswered
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.refactoring import Choice, Compared, Edited, Run, Settled, Steps, Verified
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.refactor import checkout, choosing, cleanup, comparing, survey
from fleet_rlm.refactor.answers import Answers
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.refactor.launches import Launches
from fleet_rlm.refactor.project import Project
from fleet_rlm.refactor.tiers import Tiers
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import refactoring as prompts
from fleet_rlm.verification.patterns import literal_pattern


@dataclass(frozen=True)
class EditOptions:
    """The model and the limits of the worker that makes the edits."""

    model: Callable[[], Model]
    """Called only if the round needs one."""
    max_steps: int
    off_limits: Sequence[str] = ()
    instructions: str = ""
    origin: tuple[str, str, int] | None = None
    """The mission, the feature and the attempt, if the round is a feature."""


class Round:
    def __init__(self, project: Project, context: ProjectContext, answers: Answers, options: EditOptions) -> None:
        self._project, self._context, self._answers, self._options = project, context, answers, options
        self._code, self._launches = context.repository, Launches(project, context, detach=options.origin is None)

    def run(self) -> Run | None:
        """Returns the finished round, or None if none is left. Raises `Unanswered`. Hold the project's lock for it."""
        if not (run := self._unfinished_or_new()):
            return None
        while not run.steps.finalize:
            run = self._project.record(self._next_step(run))
        return run

    def _next_step(self, run: Run) -> Run:
        if not run.steps.refactor:
            return self._edit(run)
        if run.steps.commit_or_revert:
            return self._finalize(run)
        return self._decide(run) if run.steps.verify else self._verify(run)

    def _unfinished_or_new(self) -> Run | None:
        runs, answers = self._project.runs(), self._answers
        if runs and not (last := self._project.record(runs[-1])).steps.finalize:
            has_begun = last.steps.refactor or last.steps.plan_round.kind == "manual"
            if answers.decide == "revert" and not has_begun:
                return _with_steps(last, refactor=Edited(summary="It was given up on request.", gave_up=True))
            if has_begun and answers.targets:
                raise ConflictError(
                    f"Round {last.round} is unfinished. Run without --target, or end it with --decide revert."
                )
            if has_begun or not (answers.targets or self._unverified(last.steps.plan_round.before)):
                self._context.note(f"Resuming round {last.round}.")
                return last.replace(origin=last.origin or self._options.origin)
            runs.pop()  # It has changed nothing yet, so it is planned anew.
        settled = runs[-1].steps.commit_or_revert if runs else None
        edits = self._unverified(verified := settled.commit_hash if settled else self._context.original)
        if edits and (self._options.origin or answers.targets):
            raise ConflictError(
                f"{self._code.root} has edits of yours. Verify them first, with a plain `refactor run`."
            )
        chooser = choosing.Chooser(self._project, self._context, answers, verified if edits else self._head())
        if not (chosen := chooser.manual(edits) if edits else chooser.choose()):
            return None
        if answers.promote:
            self._context.note("Nothing is promoted while a round is left.")
        number = runs[-1].round + 1 if runs else 1
        steps, origin = Steps(plan_round=chosen), self._options.origin
        run = Run(run_id=f"round-{number:03}", round=number, steps=steps, started=time.time(), origin=origin)
        return self._project.record(run)

    def _unverified(self, since: str) -> list[str]:
        """Lists the paths that a person has changed, in commits or not."""
        committed = self._code.git.names("diff-tree", "-r", "-z", "--name-only", since, "HEAD")
        return sorted({*committed, *self._code.uncommitted()})

    def _head(self) -> str:
        return self._context.fetch(self._code.resolve("HEAD"))

    def _edit(self, run: Run) -> Run:
        context, planned = self._context, run.steps.plan_round
        tree = context.mirror.tree(context.fetch(planned.before))
        parent, names, explanation = planned.before, _name_paths(planned.targets), ""
        made: str | None
        if planned.kind == "manual":
            if self._code.uncommitted():
                checkout.commit_edits(self._code, f"refactor round {run.round}: edit {names}")
            made = parent = self._head()
            subject = "clean up the edits"
        elif planned.kind == "dead":
            made, subject = tree.edited(dict.fromkeys(planned.targets)).commit, f"remove dead {names}"
            if dangling := import_errors.newly_dangling(context.code_at(parent), context.code_at(made)):
                made, explanation = self._run_worker(run, made, dangling)
        else:
            subject = f"simplify {names}"
            made, explanation = self._run_worker(run, parent, [])
        if not made or context.mirror.tree(made).id == tree.id:
            return _with_steps(run, refactor=Edited(summary=explanation or "Nothing has changed.", gave_up=not made))
        made, done = cleanup.clean(context, planned.before, made)
        new, message = context.mirror.tree(made), f"refactor round {run.round}: {subject}\n\n{explanation}".strip()
        if made != parent:
            made = checkout.commit(self._code, context.mirror, new.id, parent, f"{message}\n")
        edited = Edited(
            summary=explanation or (f"edit {names}" if planned.kind == "manual" else subject),
            commit=made,
            files_changed=tuple(path for path, entry in new.entries.items() if tree.entries.get(path, entry) != entry),
            files_deleted=tuple(path for path in tree.entries if path not in new),
            files_added=tuple(path for path in new.entries if path not in tree),
            auto_cleanup=done,
        )
        context.note(f"Round {run.round}: {edited.summary}")
        return _with_steps(run, refactor=edited)

    def _run_worker(self, run: Run, start: str, dangling: Sequence[object]) -> tuple[str | None, str]:
        """Has a model make the edit. Returns its commit, or None if it gave up, and its summary."""
        context, options, planned = self._context, self._options, run.steps.plan_round
        model = options.model()
        from fleet_rlm.refactor import editing  # It leads to DSPy, which a round of dead code does without.

        model_files = survey.model_files(context.code_at(planned.before), context.config)
        off_limits = (
            *(literal_pattern(path) for path in model_files if path not in planned.consented),
            *options.off_limits,
        )
        task = prompts.round_(self._project.plan(), planned, context.config.benchmark, dangling)
        feature = Feature(id=run.run_id, description=f"{task}\n{options.instructions}".strip(), off_limits=off_limits)
        return editing.edit(context, feature, model, options.max_steps, before=planned.before, start=start)

    def _checked_out(self, run: Run) -> str:
        """Checks out and returns the round's last commit, with what a person has edited since the round began."""
        edited, code = run.steps.refactor, self._code
        assert edited and edited.commit
        if run.status == "pending" and not (run.steps.verify or run.steps.ad_hoc):  # Later on, it may be amended.
            checkout.fast_forward(code, edited.commit)
        if code.uncommitted():
            checkout.commit_edits(code, f"refactor round {run.round}: mend it")
        return self._head()

    def _verify(self, run: Run) -> Run:
        edited, planned, context = run.steps.refactor, run.steps.plan_round, self._context
        assert edited
        if not edited.commit:
            return _with_steps(run, commit_or_revert=Settled(action="none", commit_hash=planned.before))
        commit, plan, code = self._checked_out(run), self._project.plan(), context.code_at(planned.before)
        if self._answers.decide == "revert" and (run.status == "running" or run.steps.ad_hoc):
            self._launches.stop_all()
            return _with_steps(run, verify=Verified(commit=commit, verdict="FAIL"))
        self._project.record(run.replace(status="running"))
        model_files = survey.model_files(code, context.config)
        is_milestone = self._answers.full or choosing.is_milestone(plan, planned, code, model_files)
        folder = self._project.folder_of(run) / "launches" / str(len(run.steps.ad_hoc) + 1)
        tiers = Tiers(context, self._launches, plan, planned, commit, self._project.stage, folder, is_milestone)
        verified = tiers.verify()
        compared, trains = None, planned.phase == 2
        if last := next((tier for tier in reversed(verified.tiers) if tier.deltas), None):
            steps = (last.tier == 4 and context.config.full_train_steps) or context.config.train_steps
            compared = Compared(
                passed=last.result == "PASS",
                phase=planned.phase,
                deltas=last.deltas,
                training_steps=steps if trains else None,
                baseline_run_id=next(iter(last.launches[1:]), None),
            )
        metrics = {delta.name: delta.value for delta in compared.deltas} if compared else {}
        return _with_steps(run, verify=verified, compare=compared).replace(status="pending", metrics=metrics)

    def _decide(self, run: Run) -> Run:
        verified, decide = run.steps.verify, self._answers.decide
        assert verified
        again = _with_steps(run, verify=None, compare=None, ad_hoc=(*run.steps.ad_hoc, verified))
        if (commit := self._checked_out(run)) != verified.commit:
            return again
        if verified.verdict == "PASS":
            return _with_steps(run, commit_or_revert=Settled(action="commit", commit_hash=commit))
        options = ("revert", "investigate") if verified.verdict == "FAIL" else ("accept", "revert", "investigate")
        if decide and decide not in options:
            raise FleetError(
                "A round that fails cannot be accepted. Revert it, or widen its tolerance and investigate."
            )
        text = f"Round {run.round}: {verified.verdict}. {', '.join(options[:-1]).capitalize()} or investigate?"
        choice = Choice(text=text, flag=f"--decide {'|'.join(options)}", safe="revert", options=options)
        action = decide or self._answers.ask(choice)
        if action == "investigate":
            self._project.record(again)
            text = f"Mend the code in {self._code.root}. The next run verifies round {run.round} again."
            raise Unanswered(Choice(text=text, flag="--decide revert, to give it up", safe="revert"))
        if action == "revert":
            commit = checkout.revert(self._code, self._context.mirror, run.steps.plan_round.before, commit)
        return _with_steps(run, commit_or_revert=Settled(action=action, commit_hash=commit))

    def _finalize(self, run: Run) -> Run:
        steps, context, plan = run.steps, self._context, self._project.plan()
        assert steps.commit_or_revert and steps.refactor
        checkout.fast_forward(self._code, commit := steps.commit_or_revert.commit_hash)
        code, error = context.code_at(commit), None
        if steps.refactor.gave_up or steps.commit_or_revert.action == "revert":
            error = steps.refactor.summary if steps.refactor.gave_up else _failure_reason(steps.verify)
            targets = () if steps.plan_round.kind == "manual" else steps.plan_round.targets
            self._project.write(survey.failed(plan, targets))
        else:
            self._project.write(survey.after_a_round(plan, run, context.code_at(steps.plan_round.before), code))
        status, duration = "failed" if error else "completed", round(time.time() - run.started, 1)
        return _with_steps(run, finalize=survey.size(code)).replace(status=status, error=error, duration=duration)


def _with_steps(run: Run, **steps: object) -> Run:
    return run.replace(steps=run.steps.replace(**steps))


def _name_paths(paths: Sequence[str]) -> str:
    return one_line(paths[0], 200) if len(paths) == 1 else f"code in {count(len(paths), 'file')}"


def _failure_reason(verified: Verified | None) -> str:
    bad = [tier for tier in (verified.tiers if verified else ()) if tier.result in ("FAIL", "PARTIAL")]
    causes: list[str] = []
    for tier in bad:
        causes += [*tier.notes, *(comparing.describe(delta) for delta in tier.deltas if not delta.ok)]
    return f"Tier {bad[-1].tier}: {' '.join(causes[:5])}" if bad else "It was reverted on request."
