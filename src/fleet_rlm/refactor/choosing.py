"""What the next round works on, and what comes when a phase has nothing left."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.refactoring import Choice, Planned, RefactorPlan
from fleet_rlm.domain.text import count
from fleet_rlm.refactor import survey
from fleet_rlm.refactor.answers import Answers
from fleet_rlm.refactor.project import Project
from fleet_rlm.refactor.sandbox import ProjectSandbox
from fleet_rlm.refactor.tiers import TRAIN_STEPS
from fleet_rlm.verification.change import matcher

_RISKS = ("dead", "unknown", "support", "core")
_SHOWN = 15


def phase_of(plan: RefactorPlan) -> int:
    return 1 if plan.phases.get("2", "pending") == "pending" else 2


def pending(plan: RefactorPlan, code: Code) -> list[str]:
    """Of this phase and the one before, in the order of their rounds."""
    ready = [
        path
        for path, it in plan.modules.items()
        if it.status == "pending" and it.phase <= phase_of(plan) and path in code.files
    ]
    return sorted(ready, key=lambda it: (_RISKS.index(plan.modules[it].classification), plan.modules[it].priority, it))


def is_milestone(plan: RefactorPlan, planned: Planned, code: Code, protected: Sequence[str]) -> bool:
    """The last round of its class. Model files wait for a consent that may never come."""
    left = {it for it in pending(plan, code) if plan.modules[it].classification == planned.kind}
    return planned.kind in ("dead", "manual") or not left - {*planned.targets, *protected}


class Chooser:
    def __init__(self, project: Project, project_sandbox: ProjectSandbox, answers: Answers, head: str) -> None:
        self._project, self._project_sandbox, self._answers, self._head = project, project_sandbox, answers, head
        self._code = project_sandbox.analysed(head)
        self._protected = set(survey.model_files(self._code, project_sandbox.config))
        self._consent = dict.fromkeys(filter(matcher(answers.allow), self._protected), True)

    def choose(self) -> Planned | None:
        """None once nothing is left."""
        if self._answers.targets:
            return self._planned(self._named(self._answers.targets))
        while not (targets := self._next()):
            if not self._next_phase():
                return None
        plan = self._project.plan()
        lines = [f"[{plan.modules[it].classification}] {it}: {plan.modules[it].reason}" for it in targets[:_SHOWN]]
        lines += [f"and {len(targets) - _SHOWN:,} more"] * (len(targets) > _SHOWN)
        self._project_sandbox.report(Note(text="\n  ".join(["Next:", *lines])))
        choice = Choice(
            text="Proceed with these? Or name other files or folders.", flag="--yes or --target PATH", safe="yes"
        )
        said = self._answers.ask(choice)
        if said.lower() in ("n", "no"):
            raise FleetError("No round was started. Name what you want with --target PATH.")
        return self._planned(targets if said.lower() in ("y", "yes") else self._named(_words(said)))

    def manual(self, paths: Sequence[str]) -> Planned:
        text = f"{self._project.code} has unverified edits to {count(len(paths), 'path')}. Make them this round?"
        if self._answers.ask(Choice(text=text, flag="--yes", safe="yes", options=("yes", "no"))) == "no":
            raise FleetError(f"No round was started. Take the edits out of {self._project.code} first.")
        return self._planned(list(paths), "manual")

    def _planned(self, targets: list[str], kind: str | None = None) -> Planned:
        plan = self._project.plan()
        known = [plan.modules[it] for it in targets if it in plan.modules]
        phase = max((it.phase for it in known), default=1)
        if phase == 2 or self._answers.train_steps:
            self._prepare_training()
        return Planned(
            kind=kind or max((it.classification for it in known), key=_RISKS.index),
            phase=phase,
            targets=tuple(targets),
            consented=tuple(it for it, yes in self._consent.items() if yes),
            before=self._head,
        )

    def _next(self) -> list[str]:
        """All dead code at once, and anything else one file at a time."""
        plan = self._project.plan()
        ready = pending(plan, self._code)
        dead = dict.fromkeys(it for it in ready if plan.modules[it].classification == "dead")
        staying = [
            path
            for path, it in plan.modules.items()
            if it.classification == "dead" and (path not in dead or not self._may_change(path))
        ]
        needed = self._code.reach(staying, surely=False)
        if batch := [it for it in dead if it not in needed]:
            return batch
        living = sorted((it for it in ready if it not in dead), key=self._protected.__contains__)
        return next(([it] for it in living if self._may_change(it)), [])

    def _named(self, names: Sequence[str]) -> list[str]:
        plan, targets = self._project.plan(), dict[str, None]()
        known = [it for it in plan.modules if it in self._code.files]
        for name in map(posixpath.normpath, names):
            if not (found := [it for it in known if it == name or it.startswith(f"{name}/")]):
                raise FleetError(
                    f"{name} is no module or folder in plan.json. Give its path from the root of the code."
                )
            targets |= dict.fromkeys(found)
        kinds = [plan.modules[it].classification for it in targets]
        if "core" in kinds and len(targets) > 1:
            raise FleetError("A round takes one core file at a time, so that a failure has one cause. Name one.")
        if set(kinds) == {"dead"}:  # Dead code that imports them has to go too.
            users = self._code.reach_back(targets)
            targets |= dict.fromkeys(it for it in known if it in users and plan.modules[it].classification == "dead")
        if refused := [it for it in targets if not self._may_change(it)]:
            raise FleetError(
                f"{refused[0]} defines a model, so it changes only with your consent: --allow {refused[0]}"
            )
        return list(targets)

    def _may_change(self, path: str) -> bool:
        if path in self._protected and path not in self._consent:
            module = self._project.plan().modules[path]
            text = f"{path} defines a model, so a change may break checkpoints. It is {module.classification}: "
            text += f"{module.reason} May this round change it?"
            self._consent[path] = (
                self._answers.ask(Choice(text=text, flag=f"--allow {path} or --yes", safe="no", options=("yes", "no")))
                == "yes"
            )
            if not self._consent[path]:
                self._project_sandbox.report(Note(text=f"{path} defines a model, and stays as it is without --allow."))
        return self._consent.get(path, True)

    def _next_phase(self) -> bool:
        plan = self._project.plan()
        goes_on = phase_of(plan) == 1 and any(it.phase == 2 and it.status == "pending" for it in plan.modules.values())
        if goes_on:
            self._project_sandbox.report(
                Note(text="Phase 1 is complete: the evaluation is verified, and will now judge the training code.")
            )
            self._prepare_training()
        self._project.put(plan.replace(phases={"1": "completed", "2": "active" if goes_on else "completed"}))
        return goes_on

    def _prepare_training(self) -> None:
        config, steps = self._project_sandbox.config, self._answers.train_steps
        if not config.train:
            raise FleetError(
                f"Phase 2 needs a command that trains. Set train in {self._project.stage / 'config.json'}."
            )
        text = "How many training steps for each comparison? 100 is quick, and 1000 gives confidence."
        while not (steps := steps or config.train_steps):
            said = self._answers.ask(Choice(text=text, flag="--train-steps N or --yes", safe=str(TRAIN_STEPS)))
            steps = int(said) if re.fullmatch(r"[0-9]{1,9}", said) else None
        if steps != config.train_steps:
            self._project_sandbox.config = config.replace(train_steps=steps)
            self._project.put(self._project_sandbox.config)


def promote(project: Project, answers: Answers) -> list[str]:
    """A stage is pointed at `code/`. Nothing is copied."""
    about, text = (
        project.about(),
        "Which stages should use the refactored code, such as training or evaluation? Or none.",
    )
    stages = list(answers.promote)
    if not stages and answers.asker:
        stages = [
            it for it in _words(answers.ask(Choice(text=text, flag="--promote STAGE", safe="none"))) if it != "none"
        ]
    if bad := [it for it in stages if not re.fullmatch(r"\w[\w-]{0,63}", it) or it == "refactor"]:
        raise FleetError(f"{bad[0]!r} cannot be promoted to. Name another stage, in letters, digits and dashes.")
    source = {"code_source": {"source": "local", "path": str(project.code), "branch": None, "commit": None}}
    project.put(about.replace(stages=about.stages | {it: about.stages.get(it, {}) | source for it in stages}))
    return stages


def _words(text: str) -> list[str]:
    try:
        return [it.strip(",") for it in shlex.split(text)]
    except ValueError:
        return text.split()
