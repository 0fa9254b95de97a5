"""What a run of a gate gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleet_rlm.domain.sandbox import Result

Outcome = Literal["passed", "failed", "skipped"]
_GRAVITY = {"skipped": 0, "passed": 1, "failed": 2}


class Case(NamedTuple):
    """A test is named `unit::suite::test[parameters]`. A unit, mostly a file, has a case only if it did not load."""

    outcome: Outcome
    file: str = ""
    detail: str = ""
    weak: bool = False
    """It failed for want of a name, before it could check anything."""
    runner: str = ""


@dataclass(frozen=True)
class Run:
    result: Result
    cases: Mapping[str, Case] = field(default_factory=dict)
    runners: tuple[str, ...] = ()
    """Those that reported. With none, the exit code is all there is."""
    finished: bool = True
    """False if a runner began, and did not report on all that it had found."""
    lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The lines that ran, in the files that were traced."""
    patched: Mapping[str, str] = field(default_factory=dict)
    """The runner's functions that were replaced, each with the file that did it."""

    def case(self, name: str) -> Case | None:
        """A test's own result, else that of the unit which did not load."""
        return self.cases.get(name) or self.cases.get(unit_of(name))

    def outcome(self, name: str) -> Outcome | None:
        case = self.case(name)
        return case.outcome if case else None

    def named(self, outcome: Outcome) -> list[str]:
        return [name for name, case in self.cases.items() if case.outcome == outcome]


@dataclass
class Tally:
    """A run's results while they are being read."""

    cases: dict[str, Case] = field(default_factory=dict)
    runners: set[str] = field(default_factory=set)
    finished: bool = True
    lines: dict[str, set[int]] = field(default_factory=dict)
    patched: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, case: Case) -> None:
        """Of several results under one name, as from subtests, a failure stands, and else a pass."""
        self.runners.add(case.runner)
        if name not in self.cases or _GRAVITY[case.outcome] > _GRAVITY[self.cases[name].outcome]:
            self.cases[name] = case

    def run(self, result: Result) -> Run:
        lines = {file: tuple(sorted(numbers)) for file, numbers in self.lines.items()}
        return Run(result, self.cases, tuple(sorted(self.runners)), self.finished, lines, self.patched)


def unit_of(name: str) -> str:
    return name.partition("::")[0]


def function_of(name: str) -> str:
    """Without its parameters, or a Go test's subtests."""
    unit, separator, rest = name.partition("::")
    if rest.endswith("]"):
        rest = rest.partition("[")[0]
    elif rest.startswith(("Test", "Fuzz")) and "::" not in rest and " " not in rest:
        rest = rest.partition("/")[0]
    return unit + separator + rest


def leaf_of(name: str) -> str:
    return function_of(name).rpartition("::")[2]
