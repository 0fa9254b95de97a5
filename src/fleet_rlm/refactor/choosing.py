"""Chooses what the next round works on, and what comes when a phase has nothing left."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.refactoring import Choice, Planned, RefactorPlan
from fleet_rlm.domain.text import count
from fleet_rlm.refactor import survey
from fleet_rlm.refactor.answers import Answers
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.refactor.project import Project
from fleet_rlm.refactor.tiers import TRAIN_STEPS
from fleet_rlm.verification.patterns import matcher

_RISKS = ("dead", "unknown", "support", "core")
_SHOWN = 15


def phase_of(plan: RefactorPlan) -> int:
    return 1 if plan.phases.get("2", "pending") == "pending" else 2


def pending(plan: RefactorPlan, code: Code) -> list[str]:
    """Lists the modules that this phase and the one before have left, in the order of their rounds."""
    ranked = (
        (_RISKS.index(module.classification), module.priority, path)
        for path, module in plan.modules.items()
        if module.status == "pending" and module.phase <= phase_of(plan) and path in code.files
    )
    return [path for _, _, path in sorted(ranked)]


def is_milestone(plan: RefactorPlan, planned: Planned, code: Code, protected: Sequence[str]) -> bool:
    """Says whether the round is the last of its class. Model files do not count, since consent may never come."""
    left = {path for path in pending(plan, code) if plan.modules[path].classification == planned.kind}
    return planned.kind in ("dead", "manual") or not left - {*planned.targets, *protected}


class Chooser:
    def __init__(self, project: Project, context: ProjectContext, answers: Answers, head: str) -> None:
        self._project, self._context, self._answers, self._head = project, context, answers, head
        self._code = context.code_at(head)
        self._protected = set(survey.model_files(self._code, context.config))
        self._consent = dict.fromkeys(filter(matcher(answers.allow), self._protected), True)

    def choose(self) -> Planned | None:
        """Plans the next round, or returns None once nothing is left."""
        if self._answers.targets:
            return self._planned(self._named(self._answers.targets))
        while not (targets := self._next()):
            if not self._next_phase():
                return None
        modules = self._project.plan().modules
        lines = [f"[{modules[path].classification}] {path}: {modules[path].reason}" for path in targets[:_SHOWN]]
        if len(targets) > _SHOWN:
            lines.append(f"and {len(targets) - _SHOWN:,} more")
        self._context.note("Next:", *lines)
        text = "Proceed with these? Or name other files or folders."
        answer = self._answers.ask(Choice(text=text, flag="--yes or --target PATH", safe="yes"))
        if answer.lower() in ("n", "no"):
            raise FleetError("No round was started. Name what you want with --target PATH.")
        return self._planned(targets if answer.lower() in ("y", "yes") else self._named(_words(answer)))

    def manual(self, paths: Sequence[str]) -> Planned:
        text = f"{self._project.code} has unverified edits to {count(len(paths), 'path')}. Make them this round?"
        if self._answers.ask(Choice(text=text, flag="--yes", safe="yes", options=("yes", "no"))) == "no":
            raise FleetError(f"No round was started. Take the edits out of {self._project.code} first.")
        return self._planned(list(paths), "manual")

    def _planned(self, targets: list[str], kind: str | None = None) -> Planned:
        plan = self._project.plan()
        known = [plan.modules[path] for path in targets if path in plan.modules]
        phase = max((module.phase for module in known), default=1)
        if phase == 2 or self._answers.train_steps:
            self._prepare_training()
        return Planned(
            kind=kind or max((module.classification for module in known), key=_RISKS.index),
            phase=phase,
            targets=tuple(targets),
            consented=tuple(path for path, yes in self._consent.items() if yes),
            before=self._head,
        )

    def _next(self) -> list[str]:
        """Picks all dead code at once, and anything else one file at a time."""
        plan = self._project.plan()
        ready = pending(plan, self._code)
        dead = dict.fromkeys(path for path in ready if plan.modules[path].classification == "dead")
        staying = [path for path in _dead(plan) if path not in dead or not self._may_change(path)]
        needed = self._code.reach(staying, surely=False)
        if batch := [path for path in dead if path not in needed]:
            return batch
        living = sorted((path for path in ready if path not in dead), key=self._protected.__contains__)
        return next(([path] for path in living if self._may_change(path)), [])

    def _named(self, names: Sequence[str]) -> list[str]:
        plan, targets = self._project.plan(), dict[str, None]()
        known = [path for path in plan.modules if path in self._code.files]
        for name in map(posixpath.normpath, names):
            if not (found := [path for path in known if path == name or path.startswith(f"{name}/")]):
                raise FleetError(
                    f"{name} is no module or folder in plan.json. Give its path from the root of the code."
                )
            targets |= dict.fromkeys(found)
        kinds = [plan.modules[path].classification for path in targets]
        if "core" in kinds and len(targets) > 1:
            raise FleetError("A round takes one core file at a time, so that a failure has one cause. Name one.")
        if set(kinds) == {"dead"}:  # Dead code that imports them has to go too.
            users = self._code.reach_back(targets)
            targets |= dict.fromkeys(path for path in _dead(plan) if path in users and path in self._code.files)
        if refused := [path for path in targets if not self._may_change(path)]:
            raise FleetError(
                f"{refused[0]} defines a model, so it changes only with your consent: --allow {refused[0]}"
            )
        return list(targets)

    def _may_change(self, path: str) -> bool:
        if path in self._protected and path not in self._consent:
            module = self._project.plan().modules[path]
            text = f"{path} defines a model, so a change may break checkpoints. It is {module.classification}: "
            text += f"{module.reason} May this round change it?"
            choice = Choice(text=text, flag=f"--allow {path} or --yes", safe="no", options=("yes", "no"))
            self._consent[path] = self._answers.ask(choice) == "yes"
            if not self._consent[path]:
                self._context.note(f"{path} defines a model, and stays as it is without --allow.")
        return self._consent.get(path, True)

    def _next_phase(self) -> bool:
        plan = self._project.plan()
        waiting = [module for module in plan.modules.values() if module.phase == 2 and module.status == "pending"]
        goes_on = phase_of(plan) == 1 and bool(waiting)
        if goes_on:
            self._context.note("Phase 1 is complete: the evaluation is verified, and will now judge the training code.")
            self._prepare_training()
        self._project.write(plan.replace(phases={"1": "completed", "2": "active" if goes_on else "completed"}))
        return goes_on

    def _prepare_training(self) -> None:
        config, steps = self._context.config, self._answers.train_steps
        if not config.train:
            raise FleetError(
                f"Phase 2 needs a command that trains. Set train in {self._project.stage / 'config.json'}."
            )
        text = "How many training steps for each comparison? 100 is quick, and 1000 gives confidence."
        while not (steps := steps or config.train_steps):
            answer = self._answers.ask(Choice(text=text, flag="--train-steps N or --yes", safe=str(TRAIN_STEPS)))
            steps = int(answer) if re.fullmatch(r"[0-9]{1,9}", answer) else None
        if steps != config.train_steps:
            self._context.config = config.replace(train_steps=steps)
            self._project.write(self._context.config)


def promote(project: Project, answers: Answers) -> list[str]:
    """Points the chosen stages at `code/`, and returns their names. Nothing is copied."""
    file, stages = project.project_file(), list(answers.promote)
    if not stages and answers.asker:
        text = "Which stages should use the refactored code, such as training or evaluation? Or none."
        answer = answers.ask(Choice(text=text, flag="--promote STAGE", safe="none"))
        stages = [word for word in _words(answer) if word != "none"]
    if bad := [stage for stage in stages if not re.fullmatch(r"\w[\w-]{0,63}", stage) or stage == "refactor"]:
        raise FleetError(f"{bad[0]!r} cannot be promoted to. Name another stage, in letters, digits and dashes.")
    source = {"code_source": {"source": "local", "path": str(project.code), "branch": None, "commit": None}}
    project.write(file.replace(stages=file.stages | {stage: file.stages.get(stage, {}) | source for stage in stages}))
    return stages


def _dead(plan: RefactorPlan) -> list[str]:
    return [path for path, module in plan.modules.items() if module.classification == "dead"]


def _words(text: str) -> list[str]:
    try:
        return [word.strip(",") for word in shlex.split(text)]
    except ValueError:
        return text.split()
