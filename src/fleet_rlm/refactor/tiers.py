"""A round's checks, from the cheapest up. One that fails ends them."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fleet_rlm.analysis import import_errors
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.refactoring import Launch, Planned, RefactorPlan, Tier, Verified
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.refactor import comparing
from fleet_rlm.refactor.launches import Launches
from fleet_rlm.refactor.sandbox import ProjectSandbox
from fleet_rlm.verification import rules

NAMES = ("static analysis", "smoke test", "model comparison", "mini run", "full benchmark")
TRAIN_STEPS = 100
_MAX_IMPORTS, _PROBED_STEPS = 20, 4
_PARSERS = {"ArgumentParser", "click", "typer"}


def without_tests(verdict: Verdict) -> Verdict:
    """Research code seldom has any. The benchmark stands in for them."""
    rest = Verdict.of(it for it in verdict.findings if it.rule != "no-tests")
    return verdict.replace(verdict=rest.verdict, findings=rest.findings)


@dataclass(frozen=True)
class Tiers:
    project_sandbox: ProjectSandbox
    launches: Launches
    plan: RefactorPlan
    planned: Planned
    commit: str
    stage: Path
    folder: Path
    """Each launch's is this with a name added."""
    is_milestone: bool

    def verify(self) -> Verified:
        tiers = [self._static()]
        is_proved, seconds = tiers[0].result == "PASS" and not self._doubt, self.plan.paper.seconds
        is_quick = (
            seconds is not None and seconds <= self.project_sandbox.config.quick_seconds and self.planned.phase == 1
        )
        self._tell(tiers[0])
        checks: list[Callable[[], Tier]] = [self._smoke, self._models, self._mini, self._full]
        for number, check in enumerate(checks, 1):
            if any(it.result == "FAIL" or not all(delta.ok for delta in it.deltas) for it in tiers):
                break
            if is_proved and not (number == 4 and self.is_milestone):
                tier = _skipped(number, "Tier 0 has proof.")
            elif number == 3 and self._bears_on_training():
                tier = check()
            elif number == 3 and not self.project_sandbox.config.mini:
                tier = _skipped(number, "config.json has no mini command.")
            elif number == 3 and self.planned.kind == "support" and (is_quick or self.is_milestone):
                tier = _skipped(number, "The full benchmark follows.")
            elif number == 4 and not (self.is_milestone or is_quick or tiers[-1].result == "skipped"):
                tier = _skipped(number, "It waits for the next milestone.")
            else:
                tier = check()
            tiers.append(self._tell(tier))
        return Verified(commit=self.commit, verdict=comparing.worst(it.result for it in tiers), tiers=tuple(tiers))

    def _tell(self, tier: Tier) -> Tier:
        lines = [
            f"Tier {tier.tier}, {NAMES[tier.tier]}: {tier.result}",
            *tier.notes,
            *map(comparing.described, tier.deltas),
        ]
        self.project_sandbox.report(Note(text="\n  ".join(lines)))
        return tier

    @property
    def _codes(self) -> tuple[Code, Code]:
        return self.project_sandbox.analysed(self.planned.before), self.project_sandbox.analysed(self.commit)

    def _changed(self) -> list[str]:
        old, new = (self.project_sandbox.mirror.tree(it).entries for it in (self.planned.before, self.commit))
        return [it for it in new if old.get(it) != new[it]]

    def _static(self) -> Tier:
        old, new = self._codes
        broken = [
            it for it in new.modules if not new.facts[it].is_parsed and (it not in old.files or old.facts[it].is_parsed)
        ]
        found = [*map(str, import_errors.newly_dangling(old, new)), *(f"{it} does not parse" for it in broken)]
        found += [f"A new cycle: {', '.join(it[:10])}" for it in import_errors.new_cycles(old, new)]
        if found:
            return Tier(tier=0, result="FAIL", notes=tuple(found[:20]))
        return Tier(
            tier=0,
            result="PASS",
            notes=(f"No proof: {self._doubt}." if self._doubt else "Nothing that is left refers to what was deleted.",),
        )

    @cached_property
    def _doubt(self) -> str | None:
        old, new = self._codes
        gone = old.files.keys() - new.files.keys()
        doubts = [
            *(f"{it} has changed" for it in self._changed()),
            *(f"{it} is no module, so anything may read it" for it in gone if not it.endswith(".py")),
            *(f"{it.source}:{it.ref.line} names {it.target}" for it in old.users_of(gone)),
            *(
                f"{it} was in use"
                for it in gone
                & {*self.plan.analysis.loaded, *self.plan.analysis.entry_points, *self.plan.analysis.train_entry_points}
            ),
            *(f"{it} is not classed as dead" for it in gone if self.planned.kind != "dead"),
            *new.doubts(new.facts, ("opaque", "pickle")),
        ]
        return doubts[0] if doubts else None

    def _smoke(self) -> Tier:
        project_sandbox, feature = self.project_sandbox, Feature(id="round", description="A round.", kind="refactor")
        evidence = project_sandbox.verifier.examine(self.planned.before, self.commit, feature, project_sandbox.report)
        found = without_tests(rules.judge(evidence)).objections
        notes, launches = [f"{it.rule}: {it.message}" for it in found], []
        result = comparing.worst("FAIL" if it.severity == "reject" else "PARTIAL" for it in found)
        for number, (command, may_fail) in enumerate(self._smoke_commands() if result != "FAIL" else (), 1):
            done, name = self._launch(f"smoke-{number}", "smoke test", Launch(commit=self.commit, command=command))
            launches.append(name)
            if done.problem and not (
                may_fail
                and self.launches.baseline("smoke test", Launch(commit=self.commit, command=command))[0].problem
            ):
                result, notes = "FAIL", [*notes, done.problem]
                break
        return Tier(tier=1, result=result, notes=tuple(notes), launches=tuple(launches))

    def _smoke_commands(self) -> Iterator[tuple[str, bool]]:
        """With whether a failure is excused if the original fails too. A script is not imported, which would run it."""
        (old, new), analysis, config = self._codes, self.plan.analysis, self.project_sandbox.config
        entries = [it for it in (*analysis.entry_points, *analysis.train_entry_points) if it in new.modules]
        imported = {it.target for edges in new.edges.values() for it in edges if it.is_sure}
        names = [new.name_of(it) for it in self._changed() if it in imported and it in old.files and it not in entries]
        if names := [it for it in names if it.replace(".", "_").isidentifier()][:_MAX_IMPORTS]:
            yield shlex.join(["python3", "-c", f"import {', '.join(names)}"]), True
        yield from (
            (shlex.join(["python3", f"./{it}", "--help"]), True) for it in entries if _PARSERS & new.facts[it].words
        )
        if config.smoke:
            yield config.smoke, False
        if self.planned.phase == 2:
            yield self._training(1), False

    def _models(self) -> Tier:
        config = self.project_sandbox.config
        if not any(
            ref.name.partition(".")[0] == "torch"
            for it in self._codes[0].facts.values()
            for ref in it.refs
            if ref.kind in ("import", "member")
        ):
            return _skipped(2, "The code does not use PyTorch.")
        command = self._training(_PROBED_STEPS) if self.planned.phase == 2 else config.mini or config.benchmark
        launch = Launch(commit=self.commit, command=command, probe="forwards")
        old, baseline = self.launches.baseline(NAMES[2], launch, long=True)
        if not old.forwards:
            return _skipped(2, "No PyTorch model was called on the original.")
        new, name = self._launch("models", NAMES[2], launch, long=True)
        found = list(comparing.forwards(old.forwards, new.forwards, config))
        notes = [*[new.problem] * (len(new.forwards) < len(old.forwards)), *(text for _, text in found)]
        same = f"The graphs, parameters and outputs of {count(len(old.forwards), 'call')} are the same."
        result = comparing.worst(it for it, _ in found)
        return Tier(
            tier=2,
            result=result,
            notes=tuple(filter(None, [same * (result == "PASS"), *notes[:6]])),
            launches=(name, self._name(baseline)),
        )

    def _bears_on_training(self) -> bool:
        """In phase 1 too, code that both share, or a setting, can spoil training and leave the evaluation alone."""
        trained = self._codes[0].reach(self.plan.analysis.train_entry_points, surely=False)
        shared = (it for it in self._changed() if it in trained or not it.endswith((".py", ".md", ".rst")))
        return self.planned.phase == 2 or bool(self.project_sandbox.config.train and any(shared))

    def _mini(self) -> Tier:
        config = self.project_sandbox.config
        return self._measure(3, config.mini or config.benchmark, config.train_steps, self._bears_on_training())

    def _full(self) -> Tier:
        config = self.project_sandbox.config
        return self._measure(
            4, config.benchmark, config.full_train_steps or config.train_steps, self.planned.phase == 2
        )

    def _measure(self, number: int, command: str, steps: int | None, trains: bool) -> Tier:
        """Only the full benchmark of phase 1 can be held against the targets. All else is held against the original."""
        config, names = self.project_sandbox.config, []
        launch = Launch(
            commit=self.commit,
            command=f"({self._training(steps or TRAIN_STEPS)}\n) && {command}" if trains else command,
        )
        targets: dict[str, float | None] = dict(self.plan.paper.benchmarks)
        if trains or number == 3:
            old, folder = self.launches.baseline(NAMES[number], launch, long=True)
            if old.problem or not old.metrics:
                cause = old.problem or "Its last line is no JSON object of numbers."
                raise FleetError(f"The {NAMES[number]} fails on the original code. Correct config.json. {cause}")
            targets = {it: old.metrics[it] for it in old.metrics if it in targets} or old.metrics
            names.append(self._name(folder))
        is_the_mini = (config.mini or config.benchmark, config.train_steps) == (command, steps)
        done, name = self._launch(
            "mini" if number == 3 or (trains and is_the_mini) else "full", NAMES[number], launch, long=True
        )
        found = comparing.deltas(
            {} if done.problem else done.metrics,
            targets,
            config.train_tolerance if trains else config.tolerance,
            config,
        )
        notes = (done.problem,) if done.problem else ()
        return Tier(tier=number, result=comparing.ruling(found), notes=notes, launches=(name, *names), deltas=found)

    def _training(self, steps: int) -> str:
        if not self.project_sandbox.config.train:
            raise FleetError("Phase 2 needs a command that trains. Set train in config.json.")
        return self.project_sandbox.config.train.replace("{steps}", str(steps))

    def _launch(self, name: str, what: str, launch: Launch, *, long: bool = False) -> tuple[Launch, str]:
        folder = self.folder.with_name(f"{self.folder.name}-{name}")
        return self.launches.run(what, launch, folder, long=long), self._name(folder)

    def _name(self, folder: Path) -> str:
        return folder.relative_to(self.stage).as_posix()


def _skipped(number: int, why: str) -> Tier:
    return Tier(tier=number, result="skipped", notes=(why,))
