"""Gathers all the evidence on one change, for the rules to judge."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import TEST, Gate, find_test_gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.formats.manifest import MANIFEST, parse_known_failures
from fleet_rlm.verification import precommit, rules
from fleet_rlm.verification.baseline import tests_on_base
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.checks_under_way import ChecksUnderWay
from fleet_rlm.verification.claimed_names import is_same_file
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.evidence import DiffScan, Evidence
from fleet_rlm.verification.gathering import acceptance, claims, development_imports, scan, suppressions, unguarded
from fleet_rlm.verification.gathering.gates import check_gate
from fleet_rlm.verification.gathering.stages import SuiteStages
from fleet_rlm.verification.mutation.options import MutationOptions
from fleet_rlm.verification.patterns import matcher
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.regressions import broken
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.workspace.environments import InstallError


@dataclass(frozen=True)
class Examination:
    runs: Runs
    gates: Sequence[Gate]
    base: str
    head: str
    mutation: MutationOptions
    under_way: ChecksUnderWay
    log: Sequence[LoggedCommand]
    """The commands that the worker ran."""
    landed: Sequence[LandedAcceptance]

    @cached_property
    def _change(self) -> Change:
        mirror = self.runs.environments.mirror
        return Change(mirror.tree(self.base), mirror.tree(self.head))

    def evidence(self, feature: Feature, handoff: Handoff | None, *, affected_only: bool) -> Evidence:
        evidence = Evidence(feature, self._diff(feature), handoff)
        if feature.is_refactoring and not rules.is_settled(evidence):
            found = scan.structure(self._change)
            feature = feature.replace(may_change_tests=(*feature.may_change_tests, *found.orphaned_tests))
            evidence = replace(evidence, feature=feature, structure=found)
        if rules.is_settled(evidence):
            return evidence
        old = self.runs.side("the base", self.base)
        try:
            new = self.runs.side("the change", self.head)
        except InstallError as error:
            return replace(evidence, install_failure=error.output)

        evidence, roles = self._tests(old, new, evidence, affected_only=affected_only)
        tests = evidence.tests
        if tests and tests.left_out is not None and broken(tests):
            return replace(evidence, handoff=None)
        with self.under_way.note(tests.whole_base.result.seconds) if tests and tests.whole_base else nullcontext():
            return self._claims(new, self._other_checks(old, new, evidence, roles))

    def _diff(self, feature: Feature) -> DiffScan:
        change, environments = self._change, self.runs.environments
        changed_gates: list[tuple[Gate, Gate | None]] = []
        new_known_failures: list[str] = []
        if MANIFEST in change.paths:
            new_gates: dict[str, Gate] = {}
            with suppress(FleetError):
                new_gates = {gate.name: gate for gate in find_gates(change.head)}
            with suppress(FleetError):
                known = {*parse_known_failures(change.base.text(MANIFEST)), *environments.known_failures}
                listed = parse_known_failures(change.head.text(MANIFEST))
                new_known_failures = [entry for entry in listed if entry not in known]
            old_gates = find_gates(change.base) if MANIFEST in change.base else ()
            pairs = [(gate, new_gates.get(gate.name)) for gate in old_gates if gate.origin == MANIFEST]
            changed_gates = [(old, new) for old, new in pairs if new != old]
        manifest = environments.base_config.prose(MANIFEST)
        return DiffScan(
            base=change.base.commit,
            paths=tuple(change.paths),
            off_limits=tuple(filter(matcher(feature.off_limits), change.paths)),
            nested_repositories=tuple(scan.nested_repositories(change)),
            secrets=(*scan.secrets(change), *scan.lent_values(change, environments.lent, manifest)),
            huge_files=tuple(scan.huge_files(change)),
            changed_gates=tuple(changed_gates),
            new_known_failures=tuple(new_known_failures),
            leftovers=tuple(scan.leftovers(change)),
        )

    def _tests(self, old: Side, new: Side, evidence: Evidence, *, affected_only: bool) -> tuple[Evidence, Roles]:
        change, declared = self._change, find_test_gate(self.gates)
        gate, before = tests_on_base(self.runs, old, declared) if declared else (None, None)
        if gate is None or before is None or before.lacks_tool_of(gate):
            roles = Roles.of(change.base, change.head, change.paths, self.gates, frozenset())
            return replace(evidence, absent=(gate,) if gate else ()), roles
        stages = SuiteStages(self.runs, gate, self.gates, old, new, change, before, evidence, self.mutation)
        if affected_only and stages.is_slow:
            with self.under_way.note(before.result.seconds):
                tests, roles = stages.affected_first()
        else:
            tests, roles = stages.in_full()
        return replace(evidence, tests=tests), roles

    def _other_checks(self, old: Side, new: Side, evidence: Evidence, roles: Roles) -> Evidence:
        """Add the evidence of the gates other than the tests, and of the acceptance commands."""
        runs, change = self.runs, self._change
        configuration = change.configuration(roles, change.base, change.head)
        configuration = {path: edit for path, edit in configuration.items() if path not in evidence.structure.repointed}
        strict = new.edited("the change, with the base's configuration", configuration)
        checks = [check_gate(runs, gate, old, new, strict) for gate in self.gates if gate.name != TEST]
        absent = [check.gate for check in checks if check.base and GateRun(check.base).lacks_tool_of(check.gate)]
        return replace(
            evidence,
            configuration=tuple(configuration),
            runner_detection=tuple(scan.runner_detection(change, roles)),
            suppressions=tuple(suppressions.added(change, roles)),
            development_imports=tuple(development_imports.added(change, roles)),
            absent=(*evidence.absent, *absent),
            checks=tuple(check for check in checks if check.gate not in absent),
            unguarded=unguarded.examine(evidence.tests, change, runs.environments, new.environment),
            pre_commit=precommit.check(runs, old, strict, change.paths),
            acceptance=runs.commands(new, evidence.feature.acceptance),
            broken_acceptance=acceptance.broken(runs, new, self.landed),
        )

    def _claims(self, new: Side, evidence: Evidence) -> Evidence:
        """Add the evidence on the commands and the test files that the handoff names."""
        if not (handoff := evidence.handoff):
            return evidence
        results = {check.gate.command: check.head for check in evidence.checks}
        results |= {evidence.tests.gate.command: evidence.tests.head.result} if evidence.tests else {}
        paths = {added.file: _find(added.file, new) for added in handoff.tests.added}
        files = {file: new.tree.prose(path) for file, path in paths.items() if path}
        return replace(evidence, commands=claims.check(self.runs, new, handoff, self.log, results), claimed_files=files)


def _find(file: str, side: Side) -> str | None:
    """Return the path in the tree that is nearest to a file that a handoff names."""
    alike = [path for path in side.tree.entries if is_same_file(path, file)]
    return min(alike, key=lambda path: abs(len(path) - len(file.removeprefix("./"))), default=None)
