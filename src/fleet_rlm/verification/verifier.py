"""Gathers all the evidence on a change, for the rules to judge."""

import math
import operator
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Self

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.formats.manifest import MANIFEST, parse_known_failures
from fleet_rlm.verification import precommit, rules
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.change import Change, matcher
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.evidence import DiffScan, Evidence, GateResults, SuiteRuns, Unguarded
from fleet_rlm.verification.gathering import acceptance, claims, development_imports, scan, suppressions, unguarded
from fleet_rlm.verification.gathering.stages import SuiteStages
from fleet_rlm.verification.gathering.suite import MutationOptions
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.claims import is_same_file
from fleet_rlm.verification.rules.regressions import broken
from fleet_rlm.verification.runners import package_scripts
from fleet_rlm.verification.runs import RunLimiter, Runs, Side
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.verification.unrunnable.unheard import has_several_commands
from fleet_rlm.workspace.environments import Environments, InstallError

_SECONDS_TO_QUEUE, _SHARE_TO_QUEUE = 2, 0.05
"""A change reaches the merge queue within about these seconds of its last run, and this share of the suite's time."""


class ChecksUnderWay:
    """The changes that are being verified on their affected tests, and that may soon be ready for the merge queue."""

    def __init__(self) -> None:
        self._until: dict[object, float] = {}
        self._suite_seconds = 0.0

    @contextmanager
    def note(self, suite_seconds: float) -> Iterator[None]:
        key, self._suite_seconds = object(), suite_seconds
        self._until[key] = math.inf
        try:
            yield
        finally:
            self._until[key] = time.monotonic() + _SECONDS_TO_QUEUE + _SHARE_TO_QUEUE * suite_seconds

    def seconds_worth_waiting(self) -> float:
        """Return how long a batch may wait for them. Past one run of the suite, two batches would have been quicker."""
        for key, until in list(self._until.items()):
            if until < time.monotonic():
                del self._until[key]
        return self._suite_seconds if self._until else 0


@dataclass(frozen=True)
class Verifier:
    """Runs one repository's gates on its changes. The gates come from the base commit, never from a change."""

    environments: Environments
    gates: Sequence[Gate]
    cache: RunCache
    timeout: float
    limiter: RunLimiter
    mutation: MutationOptions = field(default_factory=MutationOptions)
    under_way: ChecksUnderWay = field(default_factory=ChecksUnderWay)
    _doubtful: dict[str, GateRun] = field(default_factory=dict)

    @property
    def test_gate(self) -> Gate | None:
        return next((gate for gate in self.gates if gate.name == TEST), None)

    def stopped_by(self, stop: Event, report: Report) -> Self:
        """Return the same verifier for one of several threads. `report` is told of installs."""
        return replace(self, environments=replace(self.environments, stop=stop, report=report))

    def runs(self, report: Report) -> Runs:
        return Runs(self.environments, self.cache, self.timeout, report, self.limiter, self._doubtful)

    @property
    def known_failures(self) -> tuple[str, ...]:
        return parse_known_failures(self.environments.base_config.text(MANIFEST))

    def baseline(self, commit: str, report: Report) -> dict[Gate, GateRun]:
        """Run every gate on one commit, each in the form in which it would judge a change."""
        runs = self.runs(report)
        side = runs.side("the base", commit)
        return dict((tests_on_base if gate.name == TEST else _first_run)(runs, side, gate) for gate in self.gates)

    def obstacles(self, commit: str, report: Report) -> list[obstacles.Obstacle]:
        """Run the test gate on a commit, and return what keeps tests from running, less the `knownFailures`."""
        if self.test_gate is None:
            return []
        runs, is_known = self.runs(report), obstacles.known_matcher(self.known_failures)
        side = runs.side("the base", commit)
        gate, run = tests_on_base(runs, side, self.test_gate)
        entries = obstacles.unrunnable(gate, run, side.tree, self.environments.install_failures(side.environment))
        return obstacles.grouped(entry for entry in entries if not is_known(entry))

    def unguarded(self, tests: SuiteRuns | None, change: Change, head: Side) -> Unguarded:
        if tests is None:
            return Unguarded()
        if tests.whole_base:  # Those that could not run on the base are as unguarded as if they had been tried again.
            tests = replace(tests, base=tests.whole_base, head=tests.whole_base.updated_by(tests.head, tests.files))
        failed_installs = self.environments.install_failures(head.environment)
        return unguarded.examine(tests, change, self.known_failures, failed_installs)

    def hook_edits(self, base: str, head: str, report: Report) -> Mapping[str, str | None]:
        """Return the files that the base's pre-commit hooks would rewrite in a change, as in `GateRun.rewritten`."""
        runs, mirror = self.runs(report), self.environments.mirror
        change = Change(mirror.tree(base), mirror.tree(head))
        if precommit.CONFIG not in change.base or precommit.CONFIG in change.paths or not change.paths:
            return {}
        try:
            side = runs.side("the change", head)
        except InstallError:  # The verdict says so.
            return {}
        return precommit.Hooks(runs, change.base).run(side, change.paths).rewritten

    def examine(
        self,
        base: str,
        head: str,
        feature: Feature,
        report: Report,
        *,
        handoff: Handoff | None = None,
        log: Sequence[LoggedCommand] = (),
        coverage: bool = False,
        affected_only: bool = False,
        landed: Sequence[LandedAcceptance] = (),
    ) -> Evidence:
        """Gather the evidence on a change. Raises `FleetError` where none can be gathered.

        `affected_only` is for a change that the merge queue will test in full. Of a slow suite, only the affected tests
        then run, and the first failures end the examination.
        """
        runs, mirror = self.runs(report), self.environments.mirror
        change = Change(mirror.tree(base), mirror.tree(head))
        evidence = Evidence(feature, self._diff(change, feature), handoff)
        if feature.is_refactoring and not rules.is_settled(evidence):
            found = scan.structure(change)
            feature = feature.replace(may_change_tests=(*feature.may_change_tests, *found.orphaned_tests))
            evidence = replace(evidence, feature=feature, structure=found)
        if rules.is_settled(evidence):
            return evidence
        old = runs.side("the base", base)
        try:
            new = runs.side("the change", head)
        except InstallError as error:
            return replace(evidence, install_failure=error.output)

        evidence, roles = self._tests(runs, change, old, new, evidence, coverage=coverage, affected_only=affected_only)
        tests = evidence.tests
        if tests and tests.left_out is not None and broken(tests):
            return replace(evidence, handoff=None)
        with self.under_way.note(tests.whole_base.result.seconds) if tests and tests.whole_base else nullcontext():
            return self._other_checks(runs, change, old, new, evidence, roles, log, landed)

    def _other_checks(
        self,
        runs: Runs,
        change: Change,
        old: Side,
        new: Side,
        evidence: Evidence,
        roles: Roles,
        log: Sequence[LoggedCommand],
        landed: Sequence[LandedAcceptance],
    ) -> Evidence:
        """Add the evidence of the gates other than the tests, of the acceptance commands and of the claims."""
        feature, handoff = evidence.feature, evidence.handoff
        configuration = change.configuration(roles, change.base, change.head)
        configuration = {path: edit for path, edit in configuration.items() if path not in evidence.structure.repointed}
        strict = new.edited("the change, with the base's configuration", configuration)
        checks = [check_gate(runs, gate, old, new, strict) for gate in self.gates if gate.name != TEST]
        absent = [check.gate for check in checks if check.base and GateRun(check.base).lacks_tool_of(check.gate)]
        evidence = replace(
            evidence,
            configuration=tuple(configuration),
            runner_detection=tuple(scan.runner_detection(change, roles)),
            suppressions=tuple(suppressions.added(change, roles)),
            development_imports=tuple(development_imports.added(change, roles)),
            absent=(*evidence.absent, *absent),
            checks=tuple(check for check in checks if check.gate not in absent),
            unguarded=self.unguarded(evidence.tests, change, new),
            pre_commit=precommit.check(runs, old, strict, change.paths),
            acceptance=runs.commands(new, feature.acceptance),
            broken_acceptance=acceptance.broken(runs, new, landed),
        )
        if handoff:
            results = {check.gate.command: check.head for check in evidence.checks}
            results |= {evidence.tests.gate.command: evidence.tests.head.result} if evidence.tests else {}
            paths = {added.file: _find(added.file, new) for added in handoff.tests.added}
            files = {file: change.head.prose(path) for file, path in paths.items() if path}
            evidence = replace(evidence, commands=claims.check(runs, new, handoff, log, results), claimed_files=files)
        return evidence

    def _diff(self, change: Change, feature: Feature) -> DiffScan:
        changed_gates: list[tuple[Gate, Gate | None]] = []
        new_known_failures: list[str] = []
        if MANIFEST in change.paths:
            new_gates: dict[str, Gate] = {}
            with suppress(FleetError):
                new_gates = {gate.name: gate for gate in find_gates(change.head)}
            with suppress(FleetError):
                known = {*parse_known_failures(change.base.text(MANIFEST)), *self.known_failures}
                listed = parse_known_failures(change.head.text(MANIFEST))
                new_known_failures = [entry for entry in listed if entry not in known]
            old_gates = find_gates(change.base) if MANIFEST in change.base else ()
            pairs = [(gate, new_gates.get(gate.name)) for gate in old_gates if gate.origin == MANIFEST]
            changed_gates = [(old, new) for old, new in pairs if new != old]
        manifest = self.environments.base_config.prose(MANIFEST)
        return DiffScan(
            base=change.base.commit,
            paths=tuple(change.paths),
            off_limits=tuple(filter(matcher(feature.off_limits), change.paths)),
            nested_repositories=tuple(scan.nested_repositories(change)),
            secrets=(*scan.secrets(change), *scan.lent_values(change, self.environments.lent, manifest)),
            huge_files=tuple(scan.huge_files(change)),
            changed_gates=tuple(changed_gates),
            new_known_failures=tuple(new_known_failures),
            leftovers=tuple(scan.leftovers(change)),
        )

    def _tests(
        self,
        runs: Runs,
        change: Change,
        old: Side,
        new: Side,
        evidence: Evidence,
        *,
        coverage: bool,
        affected_only: bool,
    ) -> tuple[Evidence, Roles]:
        gate, before = tests_on_base(runs, old, self.test_gate) if self.test_gate else (None, None)
        if gate is None or before is None or before.lacks_tool_of(gate):
            roles = Roles.of(change.base, change.head, change.paths, self.gates, frozenset())
            return replace(evidence, absent=(gate,) if gate else ()), roles
        options = replace(self.mutation, coverage=coverage)
        stages = SuiteStages(runs, gate, self.gates, old, new, change, before, evidence, options)
        if affected_only and stages.is_slow:
            with self.under_way.note(before.result.seconds):
                tests, roles = stages.affected_first()
        else:
            tests, roles = stages.in_full()
        return replace(evidence, tests=tests), roles


def tests_on_base(runs: Runs, base: Side, gate: Gate) -> tuple[Gate, GateRun]:
    """Run the test gate in the form that shows most: an old failure that ends the command hides every later suite."""
    if gate.parts:
        gates, parts = zip(*(tests_on_base(runs, base, part) for part in gate.parts), strict=True)
        return Gate.joined(gates), GateRun.joined(parts)
    gate, before = _first_run(runs, base, gate)
    if before.result.ok or before.result.killed_for or before.lacks_tool_of(gate):
        return gate, before
    if before.runners and "cargo" not in before.runners and not has_several_commands(gate, base.tree):
        return gate, before
    continuing = gate.keeping_going()
    scripts = (package_scripts.edited(form, base.tree) for form in (gate, continuing))
    if continuing.command != gate.command or operator.ne(*scripts):
        further = runs.run(base, continuing)
        if len(further.cases) > len(before.cases):
            return continuing, further
    return gate, before


def _first_run(runs: Runs, base: Side, gate: Gate) -> tuple[Gate, GateRun]:
    run = runs.run(base, gate)
    return _first_run(runs, base, gate.fallback) if gate.fallback and run.lacks_tool_of(gate) else (gate, run)


def check_gate(runs: Runs, gate: Gate, old: Side, new: Side, strict: Side) -> GateResults:
    """Run a gate that is judged by its exit code. `strict` is the change under the base's configuration."""
    head = runs.run(new, gate).result
    restored = runs.run(strict, gate).result if head.ok and strict.tree.id != new.tree.id else None
    passes = head.ok and (restored is None or restored.ok)
    return GateResults(gate, head, None if passes else runs.run(old, gate).result, restored)


def _find(file: str, side: Side) -> str | None:
    """Return the path in the tree that is nearest to a file that a handoff names."""
    alike = [path for path in side.tree.entries if is_same_file(path, file)]
    return min(alike, key=lambda path: abs(len(path) - len(file.removeprefix("./"))), default=None)
