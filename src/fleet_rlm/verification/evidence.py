"""What the verifier saw. Plain data, so that the rules need no I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.verification.unrunnable.obstacles import Unrunnable


class Match(NamedTuple):
    path: str
    line: int
    what: str


class Reruns(NamedTuple):
    """How often a test failed on each side, in as many further runs."""

    rounds: int
    base: int
    head: int


@dataclass(frozen=True)
class Diff:
    """What needs no run."""

    base: str
    paths: tuple[str, ...]
    off_limits: tuple[str, ...] = ()
    nested_repositories: tuple[Match, ...] = ()
    secrets: tuple[Match, ...] = ()
    huge_files: tuple[Match, ...] = ()
    changed_gates: tuple[tuple[Gate, Gate | None], ...] = ()
    """Each gate of the base's manifest that head words otherwise, or drops."""
    new_known_failures: tuple[str, ...] = ()
    leftovers: tuple[str, ...] = ()
    """New files that an editor, a merge or a patch has left behind."""


@dataclass(frozen=True)
class Structure:
    """What a refactoring does to the Python code's imports."""

    dangling: tuple[Match, ...] = ()
    cycles: tuple[tuple[str, ...], ...] = ()
    breakages: tuple[str, ...] = ()
    repointed: frozenset[str] = frozenset()
    """Changed test files whose old tests say what they said before."""
    orphaned_tests: tuple[str, ...] = ()
    """Those of modules that are deleted."""


@dataclass(frozen=True)
class Planted:
    names: tuple[str, ...]
    head: GateRun
    base: GateRun | None = None
    """The same plants on the base, if head did not fail them all."""


@dataclass(frozen=True)
class Red:
    """Head's tests on the base's code."""

    run: GateRun | None
    """None if no test has changed."""
    gutted: GateRun | None = None
    functions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tests:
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
    planted: Planted | None = None
    wrecked: GateRun | None = None
    red: Red | None = None
    lines_not_run: Mapping[str, tuple[int, ...]] | None = None


@dataclass(frozen=True)
class Unguarded:
    """The tests that cannot run here, by what that means for the change."""

    relevant: tuple[Unrunnable, ...] = ()
    known: tuple[Unrunnable, ...] = ()
    unrelated: tuple[Unrunnable, ...] = ()
    total: int | None = None
    """How many tests there are, whether or not they ran."""


@dataclass(frozen=True)
class Check:
    """A gate that is judged by its exit code."""

    gate: Gate
    head: Result
    base: Result | None = None
    """Run only where head or `restored` fails."""
    restored: Result | None = None
    """Head under the base's configuration, if that has changed."""


@dataclass(frozen=True)
class PreCommit:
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


@dataclass(frozen=True)
class Evidence:
    feature: Feature
    diff: Diff
    handoff: Handoff | None = None
    structure: Structure = field(default_factory=Structure)
    install_failure: str | None = None
    configuration: tuple[str, ...] = ()
    """The changed files that decide how gates run."""
    runner_detection: tuple[Match, ...] = ()
    absent: tuple[Gate, ...] = ()
    tests: Tests | None = None
    unguarded: Unguarded = field(default_factory=Unguarded)
    checks: tuple[Check, ...] = ()
    pre_commit: PreCommit | None = None
    acceptance: Mapping[str, Result] = field(default_factory=dict)
    commands: tuple[ClaimedCommand, ...] = ()
    claimed_files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file in which the handoff says that it added tests."""
