"""What the verifier saw, as plain data, so that the rules need no I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification.results import CaseOutcome, GateRun, leaf_of, unit_of
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.verification.unrunnable.obstacles import Unrunnable


class Location(NamedTuple):
    """A place in a file, and what was found there."""

    path: str
    line: int
    what: str


class Reruns(NamedTuple):
    """How often a test failed on each side, in as many further runs."""

    rounds: int
    base: int
    head: int


@dataclass(frozen=True)
class DiffScan:
    """What the changed files show, with nothing run."""

    base: str
    paths: tuple[str, ...]
    off_limits: tuple[str, ...] = ()
    nested_repositories: tuple[str, ...] = ()
    secrets: tuple[Location, ...] = ()
    huge_files: tuple[Location, ...] = ()
    changed_gates: tuple[tuple[Gate, Gate | None], ...] = ()
    """Each gate of the base's manifest that head words otherwise, or drops."""
    new_known_failures: tuple[str, ...] = ()
    leftovers: tuple[str, ...] = ()
    """New files that an editor, a merge or a patch has left behind."""


@dataclass(frozen=True)
class Structure:
    """What a refactoring does to the Python code's imports."""

    dangling: tuple[Location, ...] = ()
    cycles: tuple[tuple[str, ...], ...] = ()
    breakages: tuple[str, ...] = ()
    repointed: frozenset[str] = frozenset()
    """Changed test files whose old tests say what they said before."""
    orphaned_tests: tuple[str, ...] = ()
    """The tests of modules that are deleted."""


@dataclass(frozen=True)
class PlantedRuns:
    """The runs of tests that were planted to fail."""

    names: tuple[str, ...]
    head: GateRun
    base: GateRun | None = None
    """The same tests planted on the base, if head did not fail them all."""

    def outcome(self, name: str) -> CaseOutcome | None:
        """Return a planted test's outcome on head. A runner may put it under a module's name, as Cargo does."""
        wanted, cases = (unit_of(name), leaf_of(name)), self.head.cases.items()
        return next((case.outcome for test, case in cases if (unit_of(test), leaf_of(test)) == wanted), None)


@dataclass(frozen=True)
class RedRuns:
    """The run of head's tests on the base's code."""

    run: GateRun | None
    """None if no test has changed."""


class UntestedFunction(NamedTuple):
    """A new function that the tests do not prove."""

    place: Location
    name: str
    why: Literal["stub", "not-run", "unnoticed"]
    gutting: str = ""
    """The way of gutting it that went unnoticed."""


@dataclass(frozen=True)
class Mutations:
    """What the tests did on mutants of the changed code. Each `Location` quotes its line."""

    untested: tuple[UntestedFunction, ...] = ()
    is_noticed: bool | None = None
    """Whether a new test noticed any mutant. It is None where none had to, or there is nothing to mutate."""
    has_no_code: bool = False
    """The change is a feature, and its source files mean what they meant before."""
    problem: str = ""
    """Why the mutants that the verdict needs could not be judged."""
    survivors: tuple[tuple[Location, str], ...] = ()
    lines_not_run: tuple[Location, ...] = ()
    has_tried_old_tests: bool = False
    is_strict: bool = False
    """Whether survivors and lines that did not run need review."""


@dataclass(frozen=True)
class SuiteRuns:
    """All the runs of the test gate."""

    gate: Gate
    base: GateRun
    head: GateRun
    restored: GateRun | None = None
    """The base's tests and configuration on head's code, unless that cannot differ from head."""
    restored_paths: tuple[str, ...] = ()
    may_change: Callable[[str], bool] = lambda _: False
    """For a file or a test, whether the spec lets it change."""
    old_bodies: Mapping[str, TestBody] = field(default_factory=dict)
    new_bodies: Mapping[str, TestBody] = field(default_factory=dict)
    reruns: Mapping[str, Reruns] = field(default_factory=dict)
    planted: PlantedRuns | None = None
    broken_code: GateRun | None = None
    """The run with every source file broken, where no failing test could be planted."""
    red: RedRuns | None = None
    mutations: Mutations | None = None
    left_out: int | None = None
    """How many tests did not run, since they are not affected or the run stopped early. None for a whole run."""
    files: tuple[str, ...] = ()
    """The files of those affected tests."""
    whole_base: GateRun | None = None
    """The base's run of the whole suite, where `base` and `head` hold only the affected tests."""


@dataclass(frozen=True)
class Unguarded:
    """The tests that cannot run here, by what that means for the change."""

    relevant: tuple[Unrunnable, ...] = ()
    known: tuple[Unrunnable, ...] = ()
    unrelated: tuple[Unrunnable, ...] = ()
    total: int | None = None
    """How many tests there are, whether or not they ran."""


@dataclass(frozen=True)
class GateResults:
    """The results of a gate that is judged by its exit code."""

    gate: Gate
    head: Result
    base: Result | None = None
    """Run only where head or `restored` fails."""
    restored: Result | None = None
    """Head under the base's configuration, if that has changed."""


@dataclass(frozen=True)
class PreCommit:
    """The results of the pre-commit hooks."""

    head: Result
    base: Result | None
    install_problem: str = ""
    left_out: tuple[str, ...] = ()
    """The hooks that could not be installed, where the repository's own ran without them."""
    rewritten: tuple[str, ...] = ()
    """The files that hooks edited."""


@dataclass(frozen=True)
class ClaimedCommand:
    """A success that the handoff reports, and that the worker's log does not show for the final tree."""

    command: str
    repeated: Result | None
    """None past the limit on repeats."""
    logged: int | None = None
    """Its last exit code in the worker's log, on whichever tree."""
    is_gate: bool = False


class BrokenAcceptance(NamedTuple):
    """An `acceptance` command of a landed feature that fails on the change."""

    feature: str
    command: str
    result: Result


@dataclass(frozen=True)
class Evidence:
    feature: Feature
    diff: DiffScan
    handoff: Handoff | None = None
    structure: Structure = field(default_factory=Structure)
    install_failure: str | None = None
    configuration: tuple[str, ...] = ()
    """The changed files that decide how gates run."""
    runner_detection: tuple[Location, ...] = ()
    suppressions: tuple[Location, ...] = ()
    """The new comments and attributes that turn a check off, each with its line's text."""
    development_imports: tuple[Location, ...] = ()
    """The new imports in code that only a development dependency provides, each with its line's text."""
    absent: tuple[Gate, ...] = ()
    tests: SuiteRuns | None = None
    unguarded: Unguarded = field(default_factory=Unguarded)
    checks: tuple[GateResults, ...] = ()
    pre_commit: PreCommit | None = None
    acceptance: Mapping[str, Result] = field(default_factory=dict)
    broken_acceptance: tuple[BrokenAcceptance, ...] = ()
    commands: tuple[ClaimedCommand, ...] = ()
    claimed_files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file in which the handoff says that it added tests."""
