"""One round, from whichever step its `run.json` has reached."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleet_rlm.analysis import import_errors
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.refactoring import Choice, Compared, Edited, Run, Settled, Steps, Verified
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.refactor import checkout, choosing, cleanup, comparing, survey
from fleet_rlm.refactor.answers import Answers, Unanswered
from fleet_rlm.refactor.launches import Launches
from fleet_rlm.refactor.project import Project
from fleet_rlm.refactor.sandbox import ProjectSandbox
from fleet_rlm.refactor.tiers import Tiers
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import refactoring as prompts
from fleet_rlm.verification.change import literally


@dataclass(frozen=True)
class EditOptions:
    """Who makes the edits."""

    model: Callable[[], Model]
    """Called only if the round needs one."""
    max_steps: int
    off_limits: Sequence[str] = ()
    wishes: str = ""
    origin: tuple[str, str, int] | None = None


class Round:
    def __init__(
        self, project: Project, project_sandbox: ProjectSandbox, answers: Answers, options: EditOptions
    ) -> None:
        self._project, self._project_sandbox, self._answers, self._options = project, project_sandbox, answers, options
        self._code, self._launches = (
            project_sandbox.code,
            Launches(project, project_sandbox, detach=options.origin is None),
        )

    def go(self) -> Run | None:
        """None if nothing is left to do. Raises `Unanswered`. The caller holds the project's lock."""
        if not (run := self._unfinished_or_new()):
            return None
        while not run.steps.finalize:
            steps = run.steps
            step = self._finalize if steps.commit_or_revert else self._settle if steps.verify else self._verify
            run = self._project.record((step if steps.refactor else self._edit)(run))
        return run

    def _unfinished_or_new(self) -> Run | None:
        runs, answers = self._project.runs(), self._answers
        if runs and not (last := self._project.record(runs[-1])).steps.finalize:
            has_begun = last.steps.refactor or last.steps.plan_round.kind == "manual"
            if answers.decide == "revert" and not has_begun:
                return _with(last, refactor=Edited(summary="It was given up on request.", gave_up=True))
            if has_begun and answers.targets:
                raise ConflictError(
                    f"Round {last.round} is unfinished. Run without --target, or end it with --decide revert."
                )
            if has_begun or not (answers.targets or self._unverified(last.steps.plan_round.before)):
                self._project_sandbox.report(Note(text=f"Resuming round {last.round}."))
                return last.replace(origin=last.origin or self._options.origin)
            runs.pop()  # It has changed nothing yet, so it is planned anew.
        settled = runs[-1].steps.commit_or_revert if runs else None
        edits = self._unverified(verified := settled.commit_hash if settled else self._project_sandbox.original)
        if edits and (self._options.origin or answers.targets):
            raise ConflictError(
                f"{self._code.root} has edits of yours. Verify them first, with a plain `refactor run`."
            )
        chooser = choosing.Chooser(self._project, self._project_sandbox, answers, verified if edits else self._head())
        if not (chosen := chooser.manual(edits) if edits else chooser.choose()):
            return None
        if answers.promote:
            self._project_sandbox.report(Note(text="Nothing is promoted while a round is left."))
        number = runs[-1].round + 1 if runs else 1
        run = Run(
            run_id=f"round-{number:03}",
            round=number,
            steps=Steps(plan_round=chosen),
            started=time.time(),
            origin=self._options.origin,
        )
        return self._project.record(run)

    def _unverified(self, since: str) -> list[str]:
        """The paths that a person has changed, in commits or not."""
        committed = self._code.git.names("diff-tree", "-r", "-z", "--name-only", since, "HEAD")
        return sorted({*committed, *self._code.uncommitted()})

    def _head(self) -> str:
        return self._project_sandbox.take(self._code.resolve("HEAD"))

    def _edit(self, run: Run) -> Run:
        project_sandbox, planned = self._project_sandbox, run.steps.plan_round
        tree = project_sandbox.mirror.tree(project_sandbox.take(planned.before))
        made: str | None = planned.before
        if planned.kind == "manual":
            if self._code.uncommitted():
                checkout.keep_edits(self._code, f"refactor round {run.round}: edit {_some(planned.targets)}")
            made, summary = self._head(), "clean up the edits"
        elif planned.kind == "dead":
            made, summary = tree.edited(dict.fromkeys(planned.targets)).commit, f"remove dead {_some(planned.targets)}"
        else:
            summary = f"simplify {_some(planned.targets)}"
        assert made
        parent = self._head() if planned.kind == "manual" else planned.before
        dangling, said = [], ""
        if planned.kind == "dead":
            dangling = import_errors.newly_dangling(
                project_sandbox.analysed(planned.before), project_sandbox.analysed(made)
            )
        if planned.kind != "manual" and (planned.kind != "dead" or dangling):
            made, said = self._have_edited(run, made, dangling)
        if not made or project_sandbox.mirror.tree(made).id == tree.id:
            return _with(run, refactor=Edited(summary=said or "Nothing has changed.", gave_up=not made))
        made, done = cleanup.clean(project_sandbox, planned.before, made)
        new, message = project_sandbox.mirror.tree(made), f"refactor round {run.round}: {summary}\n\n{said}".strip()
        edited = Edited(
            summary=said or (f"edit {_some(planned.targets)}" if planned.kind == "manual" else summary),
            commit=parent
            if made == parent
            else checkout.commit(self._code, project_sandbox.mirror, new.id, parent, f"{message}\n"),
            files_changed=tuple(it for it in new.entries if it in tree and tree.entries[it] != new.entries[it]),
            files_deleted=tuple(it for it in tree.entries if it not in new),
            files_added=tuple(it for it in new.entries if it not in tree),
            auto_cleanup=done,
        )
        project_sandbox.report(Note(text=f"Round {run.round}: {edited.summary}"))
        return _with(run, refactor=edited)

    def _have_edited(self, run: Run, start: str, dangling: Sequence[object]) -> tuple[str | None, str]:
        model, project_sandbox, options, planned = (
            self._options.model(),
            self._project_sandbox,
            self._options,
            run.steps.plan_round,
        )
        from fleet_rlm.refactor.editing import Editor  # It leads to DSPy, which a round of dead code does without.

        protected = [
            it
            for it in survey.model_files(project_sandbox.analysed(planned.before), project_sandbox.config)
            if it not in planned.consented
        ]
        task = prompts.round_(self._project.plan(), planned, project_sandbox.config.benchmark, dangling)
        description = f"{task}\n{options.wishes}"
        feature = Feature(
            id=run.run_id, description=description.strip(), off_limits=(*map(literally, protected), *options.off_limits)
        )
        return Editor(project_sandbox, feature, planned.before).edit(model, start, options.max_steps)

    def _checked_out(self, run: Run) -> str:
        """The round's last commit. What a person has edited since it began is part of it."""
        edited, code = run.steps.refactor, self._code
        assert edited and edited.commit
        if run.status == "pending" and not (run.steps.verify or run.steps.ad_hoc):  # Later on, it may be amended.
            checkout.advance(code, edited.commit)
        if code.uncommitted():
            checkout.keep_edits(code, f"refactor round {run.round}: mend it")
        return self._head()

    def _verify(self, run: Run) -> Run:
        edited, planned, project_sandbox = run.steps.refactor, run.steps.plan_round, self._project_sandbox
        assert edited
        if not edited.commit:
            return _with(run, commit_or_revert=Settled(action="none", commit_hash=planned.before))
        commit, plan, code = self._checked_out(run), self._project.plan(), project_sandbox.analysed(planned.before)
        if self._answers.decide == "revert" and (run.status == "running" or run.steps.ad_hoc):
            self._launches.stop_all()
            return _with(run, verify=Verified(commit=commit, verdict="FAIL"))
        self._project.record(run.replace(status="running"))
        is_milestone = self._answers.full or choosing.is_milestone(
            plan, planned, code, survey.model_files(code, project_sandbox.config)
        )
        folder = self._project.folder_of(run) / "launches" / str(len(run.steps.ad_hoc) + 1)
        verified = Tiers(
            project_sandbox, self._launches, plan, planned, commit, self._project.stage, folder, is_milestone
        ).verify()
        compared, trains = None, planned.phase == 2
        if last := next((it for it in reversed(verified.tiers) if it.deltas), None):
            steps = (last.tier == 4 and project_sandbox.config.full_train_steps) or project_sandbox.config.train_steps
            compared = Compared(
                passed=last.result == "PASS",
                phase=planned.phase,
                deltas=last.deltas,
                training_steps=steps if trains else None,
                baseline_run_id=next(iter(last.launches[1:]), None),
            )
        metrics = {it.name: it.value for it in compared.deltas} if compared else {}
        return _with(run, verify=verified, compare=compared).replace(status="pending", metrics=metrics)

    def _settle(self, run: Run) -> Run:
        verified, decide = run.steps.verify, self._answers.decide
        assert verified
        again = _with(run, verify=None, compare=None, ad_hoc=(*run.steps.ad_hoc, verified))
        if (commit := self._checked_out(run)) != verified.commit:
            return again
        if verified.verdict == "PASS":
            return _with(run, commit_or_revert=Settled(action="commit", commit_hash=commit))
        options = ("accept", "revert", "investigate")[verified.verdict == "FAIL" :]
        if decide and decide not in options:
            raise FleetError(
                "A round that fails cannot be accepted. Revert it, or widen its tolerance and investigate."
            )
        text = f"Round {run.round}: {verified.verdict}. {', '.join(options[:-1]).capitalize()} or investigate?"
        action = decide or self._answers.ask(
            Choice(text=text, flag=f"--decide {'|'.join(options)}", safe="revert", options=options)
        )
        if action == "investigate":
            self._project.record(again)
            text = f"Mend the code in {self._code.root}. The next run verifies round {run.round} again."
            raise Unanswered(Choice(text=text, flag="--decide revert, to give it up", safe="revert"))
        if action == "revert":
            commit = checkout.revert(self._code, self._project_sandbox.mirror, run.steps.plan_round.before, commit)
        return _with(run, commit_or_revert=Settled(action=action, commit_hash=commit))

    def _finalize(self, run: Run) -> Run:
        steps, project_sandbox, plan = run.steps, self._project_sandbox, self._project.plan()
        assert steps.commit_or_revert and steps.refactor
        checkout.advance(self._code, commit := steps.commit_or_revert.commit_hash)
        code, error = project_sandbox.analysed(commit), None
        if steps.refactor.gave_up or steps.commit_or_revert.action == "revert":
            error = steps.refactor.summary if steps.refactor.gave_up else _why(steps.verify)
            self._project.put(survey.failed(plan, steps.plan_round.targets * (steps.plan_round.kind != "manual")))
        else:
            self._project.put(survey.after_a_round(plan, run, project_sandbox.analysed(steps.plan_round.before), code))
        ended = {
            "status": "failed" if error else "completed",
            "error": error,
            "duration": round(time.time() - run.started, 1),
        }
        return _with(run, finalize=survey.size(code)).replace(**ended)


def _with(run: Run, **steps: object) -> Run:
    return run.replace(steps=run.steps.replace(**steps))


def _some(paths: Sequence[str]) -> str:
    return one_line(paths[0], 200) if len(paths) == 1 else f"code in {count(len(paths), 'file')}"


def _why(verified: Verified | None) -> str:
    bad = [it for it in (verified.tiers if verified else ()) if it.result in ("FAIL", "PARTIAL")]
    causes = [cause for it in bad for cause in (*it.notes, *(comparing.described(d) for d in it.deltas if not d.ok))]
    return f"Tier {bad[-1].tier}: {' '.join(causes[:5])}" if bad else "It was reverted on request."
