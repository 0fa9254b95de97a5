"""The results of one run of a gate, and the parts of a test's name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.sandbox import Result

CaseOutcome = Literal["passed", "failed", "skipped"]
Stage = Literal["", "load", "setup"]
_PRECEDENCE = {"skipped": 0, "passed": 1, "failed": 2}


class Case(NamedTuple):
    """The result of a test, which is named `unit::suite::test[parameters]`.

    A unit is mostly a file. A unit or a suite has a case of its own only if it did not load.
    """

    outcome: CaseOutcome
    file: str = ""
    detail: str = ""
    is_weak: bool = False
    """It failed for want of a name, before it could check anything."""
    runner: str = ""
    stage: Stage = ""
    """Where it failed, if that was before the test itself began."""
    error: str = ""
    """The exception and those that caused it, one `Type: message` after another, where the runner tells us."""


@dataclass(frozen=True)
class GateRun:
    result: Result
    cases: Mapping[str, Case] = field(default_factory=dict)
    runners: tuple[str, ...] = ()
    """The runners that reported. With none, the exit code is all there is."""
    finished: bool = True
    """False if a runner began, and did not report on all that it had found."""
    reach: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each Python test file, the repository's functions that it was seen to call, as `path::name`."""
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each marker that ran, the tests that ran it. An empty name means that the test is not known."""
    patched: Mapping[str, str] = field(default_factory=dict)
    """The runner's functions that were replaced, each with the file that did it."""
    rewritten: Mapping[str, str | None] = field(default_factory=dict)
    """For the pre-commit gate, the new content of each file that a hook edited, or None if it deleted the file."""
    parts: "tuple[GateRun, ...]" = ()
    """For a gate that joins several projects' gates, the run of each."""

    @classmethod
    def joined(cls, parts: "Sequence[GateRun]") -> "GateRun":
        """Join the runs of several projects into one, which ends as the first that fails does."""
        builder = RunBuilder(finished=all(part.finished for part in parts))
        for part in parts:
            builder.runners.update(part.runners)
            builder.patched.update(part.patched)
            for name, case in part.cases.items():
                builder.add(name, case)
            for ours, theirs in ((builder.reach, part.reach), (builder.marks, part.marks)):
                for key, names in theirs.items():
                    ours.setdefault(key, set()).update(names)
        results = [part.result for part in parts]
        first = next((result for result in results if not result.ok), results[0])
        seconds = sum(result.seconds for result in results)
        return replace(builder.run(replace(first, seconds=seconds)), parts=tuple(parts))

    def within(self, files: Collection[str]) -> "GateRun":
        """Return this run with only the tests in these files."""
        cases = {name: case for name, case in self.cases.items() if case.file in files}
        return replace(self, cases=cases, parts=tuple(part.within(files) for part in self.parts))

    def updated_by(self, narrow: "GateRun", files: Collection[str]) -> "GateRun":
        """Return this run with the results for these files taken from another run of the same gate."""
        cases = {name: case for name, case in self.cases.items() if case.file not in files} | dict(narrow.cases)
        parts = tuple(ours.updated_by(theirs, files) for ours, theirs in zip(self.parts, narrow.parts, strict=True))
        return replace(self, cases=cases, parts=parts)

    def case(self, name: str) -> Case | None:
        """Return a test's own result, or else that of the suite or unit around it that did not load."""
        if name in self.cases:
            return self.cases[name]
        around = (self.cases.get(container) for container in containers_of(name))
        return next((case for case in around if case and case.stage == "load"), self.cases.get(unit_of(name)))

    def outcome(self, name: str) -> CaseOutcome | None:
        case = self.case(name)
        return case.outcome if case else None

    def named(self, outcome: CaseOutcome) -> list[str]:
        return [name for name, case in self.cases.items() if case.outcome == outcome]

    def lacks_tool_of(self, gate: Gate) -> bool:
        """Return whether this run shows that the gate's tool is not installed, and the gate may be skipped for that."""
        # Python names a missing program bare, and a module that the project's code imports in quotes.
        is_missing = self.result.exit_code == 127 or re.search(r"\] Error 127|: No module named \w", self.result.output)
        return bool(gate.probe and is_missing) and not self.runners


@dataclass
class RunBuilder:
    """Collects a run's results while the runners' reports are read."""

    cases: dict[str, Case] = field(default_factory=dict)
    runners: set[str] = field(default_factory=set)
    finished: bool = True
    reach: dict[str, set[str]] = field(default_factory=dict)
    marks: dict[str, set[str]] = field(default_factory=dict)
    patched: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, case: Case) -> None:
        """Add a result. Of several under one name, as from subtests, a failure wins, and then a pass."""
        self.runners.add(case.runner)
        if name not in self.cases or _PRECEDENCE[case.outcome] > _PRECEDENCE[self.cases[name].outcome]:
            self.cases[name] = case

    def run(self, result: Result) -> GateRun:
        reach, marks = ({key: sorted(names) for key, names in found.items()} for found in (self.reach, self.marks))
        return GateRun(result, self.cases, tuple(sorted(self.runners)), self.finished, reach, marks, self.patched)


def numbered(cases: Iterable[tuple[str, Case]]) -> Iterator[tuple[str, Case]]:
    """Add a number to a name that one report uses again, so that each of those tests counts."""
    seen: Counter[str] = Counter()
    for name, case in cases:
        seen[name] += 1
        yield f"{name}[{seen[name]}]" if seen[name] > 1 and "::" in name else name, case


def containers_of(name: str) -> Iterator[str]:
    """Yield the suites, the file and the folders that hold a test, from the inside out."""
    while separator := "::" if "::" in name else "/" if "/" in name else "":
        name = name.rpartition(separator)[0]
        yield name


def unit_of(name: str) -> str:
    return name.partition("::")[0]


def function_of(name: str) -> str:
    """Return a test's name without its parameters, or without a Go test's subtests."""
    unit, separator, rest = name.partition("::")
    if rest.endswith("]"):
        rest = rest.partition("[")[0]
    elif rest.startswith(("Test", "Fuzz")) and "::" not in rest and " " not in rest:
        rest = rest.partition("/")[0]
    return unit + separator + rest


def leaf_of(name: str) -> str:
    return function_of(name).rpartition("::")[2]
