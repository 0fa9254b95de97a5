"""A round's checks, from the cheapest up. One that fails ends them."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fleet_rlm.analysis import import_errors
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.refactoring import Launch, Planned, RefactorPlan, Tier, Verified
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.refactor import comparing
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.refactor.launches import Launches
from fleet_rlm.verification import rules

NAMES = ("static analysis", "smoke test", "model comparison", "mini run", "full benchmark")
TRAIN_STEPS = 100
_MAX_IMPORTS, _PROBED_STEPS = 20, 4
_PARSERS = {"ArgumentParser", "click", "typer"}


def without_tests(verdict: Verdict) -> Verdict:
    """Drops the finding that there are no tests. Research code seldom has any, and the benchmark stands in."""
    rest = Verdict.of(finding for finding in verdict.findings if finding.rule != "no-tests")
    return verdict.replace(verdict=rest.verdict, findings=rest.findings)


@dataclass(frozen=True)
class Tiers:
    context: ProjectContext
    launches: Launches
    plan: RefactorPlan
    planned: Planned
    commit: str
    stage: Path
    folder: Path
    """A launch's folder is this one with the launch's name added."""
    is_milestone: bool

    def verify(self) -> Verified:
        tiers = [self._report(self._static())]
        checks: list[Callable[[], Tier]] = [self._smoke, self._models, self._mini, self._full]
        for number, check in enumerate(checks, 1):
            if any(earlier.result == "FAIL" or not all(delta.ok for delta in earlier.deltas) for earlier in tiers):
                break
            reason = self._reason_to_skip(number, previous=tiers[-1])
            tiers.append(self._report(_skipped(number, reason) if reason else check()))
        return Verified(commit=self.commit, verdict=comparing.worst(tier.result for tier in tiers), tiers=tuple(tiers))

    def _reason_to_skip(self, number: int, previous: Tier) -> str | None:
        config, seconds = self.context.config, self.plan.paper.seconds
        is_quick = seconds is not None and seconds <= config.quick_seconds and self.planned.phase == 1
        if not self._doubt and not (number == 4 and self.is_milestone):
            return "Tier 0 has proof."
        if number == 3 and not self._bears_on_training():
            if not config.mini:
                return "config.json has no mini command."
            if self.planned.kind == "support" and (is_quick or self.is_milestone):
                return "The full benchmark follows."
        if number == 4 and not (self.is_milestone or is_quick or previous.result == "skipped"):
            return "It waits for the next milestone."
        return None

    def _report(self, tier: Tier) -> Tier:
        title = f"Tier {tier.tier}, {NAMES[tier.tier]}: {tier.result}"
        self.context.note(title, *tier.notes, *map(comparing.describe, tier.deltas))
        return tier

    @property
    def _codes(self) -> tuple[Code, Code]:
        return self.context.code_at(self.planned.before), self.context.code_at(self.commit)

    def _changed(self) -> list[str]:
        old, new = (self.context.mirror.tree(commit).entries for commit in (self.planned.before, self.commit))
        return [path for path in new if old.get(path) != new[path]]

    def _static(self) -> Tier:
        old, new = self._codes
        unparsed = (path for path in new.modules if not new.facts[path].is_parsed)
        broken = [path for path in unparsed if path not in old.files or old.facts[path].is_parsed]
        found = [*map(str, import_errors.newly_dangling(old, new)), *(f"{path} does not parse" for path in broken)]
        found += [f"A new cycle: {', '.join(cycle[:10])}" for cycle in import_errors.new_cycles(old, new)]
        if found:
            return Tier(tier=0, result="FAIL", notes=tuple(found[:20]))
        note = f"No proof: {self._doubt}." if self._doubt else "Nothing that is left refers to what was deleted."
        return Tier(tier=0, result="PASS", notes=(note,))

    @cached_property
    def _doubt(self) -> str | None:
        """The first reason why static analysis alone cannot prove the round harmless."""
        (old, new), analysis = self._codes, self.plan.analysis
        gone = old.files.keys() - new.files.keys()
        in_use = {*analysis.loaded, *analysis.entry_points, *analysis.train_entry_points}
        doubts = [
            *(f"{path} has changed" for path in self._changed()),
            *(f"{path} is no module, so anything may read it" for path in gone if not path.endswith(".py")),
            *(f"{edge.source}:{edge.ref.line} names {edge.target}" for edge in old.users_of(gone)),
            *(f"{path} was in use" for path in gone & in_use),
            *(f"{path} is not classed as dead" for path in gone if self.planned.kind != "dead"),
            *new.doubts(new.facts, ("opaque", "pickle")),
        ]
        return doubts[0] if doubts else None

    def _smoke(self) -> Tier:
        context, feature = self.context, Feature(id="round", description="A round.", kind="refactor")
        evidence = context.verifier.examine(self.planned.before, self.commit, feature, context.report)
        found = without_tests(rules.judge(evidence)).objections
        notes, launches = [f"{finding.rule}: {finding.message}" for finding in found], []
        result = comparing.worst("FAIL" if finding.severity == "reject" else "PARTIAL" for finding in found)
        for number, (command, may_fail) in enumerate(self._smoke_commands() if result != "FAIL" else (), 1):
            launch = Launch(commit=self.commit, command=command)
            done, name = self._launch(f"smoke-{number}", "smoke test", launch)
            launches.append(name)
            if done.problem and not (may_fail and self.launches.baseline("smoke test", launch)[0].problem):
                result, notes = "FAIL", [*notes, done.problem]
                break
        return Tier(tier=1, result=result, notes=tuple(notes), launches=tuple(launches))

    def _smoke_commands(self) -> Iterator[tuple[str, bool]]:
        """Yields each command, and whether its failure is excused if the original fails too."""
        (old, new), analysis, config = self._codes, self.plan.analysis, self.context.config
        entries = [path for path in (*analysis.entry_points, *analysis.train_entry_points) if path in new.modules]
        imported = {edge.target for edge in new.all_edges() if edge.is_sure}
        changed = (path for path in self._changed() if path in imported and path in old.files)
        names = [new.name_of(path) for path in changed if path not in entries]  # Importing a script would run it.
        if names := [name for name in names if name.replace(".", "_").isidentifier()][:_MAX_IMPORTS]:
            yield shlex.join(["python3", "-c", f"import {', '.join(names)}"]), True
        for path in entries:
            if _PARSERS & new.facts[path].words:
                yield shlex.join(["python3", f"./{path}", "--help"]), True
        if config.smoke:
            yield config.smoke, False
        if self.planned.phase == 2:
            yield self._training(1), False

    def _models(self) -> Tier:
        config = self.context.config
        if not any(facts.imports("torch") for facts in self._codes[0].facts.values()):
            return _skipped(2, "The code does not use PyTorch.")
        command = self._training(_PROBED_STEPS) if self.planned.phase == 2 else config.mini or config.benchmark
        launch = Launch(commit=self.commit, command=command, probe="forwards")
        old, baseline = self.launches.baseline(NAMES[2], launch, long=True)
        if not old.forwards:
            return _skipped(2, "No PyTorch model was called on the original.")
        new, name = self._launch("models", NAMES[2], launch, long=True)
        found = list(comparing.forwards(old.forwards, new.forwards, config))
        result, notes = comparing.worst(ruling for ruling, _ in found), [text for _, text in found]
        if new.problem and len(new.forwards) < len(old.forwards):
            notes.insert(0, new.problem)
        same = f"The graphs, parameters and outputs of {count(len(old.forwards), 'call')} are the same."
        notes = [same, *notes[:6]] if result == "PASS" else notes[:6]
        return Tier(tier=2, result=result, notes=tuple(notes), launches=(name, self._name(baseline)))

    def _bears_on_training(self) -> bool:
        """Says whether the round can affect training. In phase 1, shared code or a setting can do so unnoticed."""
        trained = self._codes[0].reach(self.plan.analysis.train_entry_points, surely=False)
        shared = (path for path in self._changed() if path in trained or not path.endswith((".py", ".md", ".rst")))
        return self.planned.phase == 2 or bool(self.context.config.train and any(shared))

    def _mini(self) -> Tier:
        config = self.context.config
        return self._measure(3, config.mini or config.benchmark, config.train_steps, self._bears_on_training())

    def _full(self) -> Tier:
        config = self.context.config
        steps = config.full_train_steps or config.train_steps
        return self._measure(4, config.benchmark, steps, self.planned.phase == 2)

    def _measure(self, number: int, command: str, steps: int | None, trains: bool) -> Tier:
        """Compares the full benchmark of phase 1 with the targets, and any other with a run on the original code."""
        config, names = self.context.config, []
        whole = f"({self._training(steps or TRAIN_STEPS)}\n) && {command}" if trains else command
        launch = Launch(commit=self.commit, command=whole)
        targets: dict[str, float | None] = dict(self.plan.paper.benchmarks)
        if trains or number == 3:
            old, folder = self.launches.baseline(NAMES[number], launch, long=True)
            if old.problem or not old.metrics:
                cause = old.problem or "Its last line is no JSON object of numbers."
                raise FleetError(f"The {NAMES[number]} fails on the original code. Correct config.json. {cause}")
            targets = {metric: old.metrics[metric] for metric in old.metrics if metric in targets} or old.metrics
            names.append(self._name(folder))
        is_the_mini = (config.mini or config.benchmark, config.train_steps) == (command, steps)
        size = "mini" if number == 3 or (trains and is_the_mini) else "full"
        done, name = self._launch(size, NAMES[number], launch, long=True)
        tolerance = config.train_tolerance if trains else config.tolerance
        found = comparing.deltas({} if done.problem else done.metrics, targets, tolerance, config)
        notes = (done.problem,) if done.problem else ()
        return Tier(tier=number, result=comparing.ruling(found), notes=notes, launches=(name, *names), deltas=found)

    def _training(self, steps: int) -> str:
        if not self.context.config.train:
            raise FleetError("Phase 2 needs a command that trains. Set train in config.json.")
        return self.context.config.train.replace("{steps}", str(steps))

    def _launch(self, name: str, what: str, launch: Launch, *, long: bool = False) -> tuple[Launch, str]:
        folder = self.folder.with_name(f"{self.folder.name}-{name}")
        return self.launches.run(what, launch, folder, long=long), self._name(folder)

    def _name(self, folder: Path) -> str:
        return folder.relative_to(self.stage).as_posix()


def _skipped(number: int, why: str) -> Tier:
    return Tier(tier=number, result="skipped", notes=(why,))
