"""Runs every gate in full on changes that were verified apart, now that they are together.

Each has already had its planted test, its red run, its mutants and its claims checked. Of the suite, only its affected
tests may have run.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleet_rlm.domain.errors import Outage
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.verdict import Finding, Verdict
from fleet_rlm.verification import precommit, rules
from fleet_rlm.verification.baseline import tests_on_base
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import DiffScan, Evidence, SuiteRuns, Unguarded
from fleet_rlm.verification.gathering import acceptance, flakes, unguarded
from fleet_rlm.verification.gathering.gates import check_gate
from fleet_rlm.verification.patterns import test_matcher
from fleet_rlm.verification.results import unit_of
from fleet_rlm.verification.rules import unrunnable
from fleet_rlm.verification.rules.merges import lost_tests, running
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.unrunnable.causes import MACHINE
from fleet_rlm.verification.unrunnable.obstacles import grouped
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.environments import InstallError

_SHOWN_BY_ANY_TEST = ("test-vanished", "test-skipped", "runner-patched")
"""The rules that need review, and that a test which was not among the affected ones can break."""


def gained(evidence: Evidence) -> dict[str, int]:
    """Count the tests that a change adds or removes, by name without file or class, since another may move them."""
    if not evidence.tests:
        return {}
    counts = running(evidence.tests.head)
    counts.subtract(running(evidence.tests.base))
    return {name: number for name, number in counts.items() if number}


class Part(NamedTuple):
    """One change in a merge, with the tests that it gained and its own verdict."""

    feature: Feature
    gained: Mapping[str, int]
    verdict: Verdict | None


def verify(
    verifier: Verifier, tip: str, head: str, parts: Sequence[Part], landed: Sequence[LandedAcceptance], report: Report
) -> Verdict:
    """Judge the merge of `parts`, the changes from tip to head. Raises `Outage` if their tests cannot run here."""
    runs, mirror = verifier.runs(report), verifier.environments.mirror
    change = Change(mirror.tree(tip), mirror.tree(head))
    if not change.paths:
        return Verdict.of(())
    evidence, old = Evidence(parts[-1].feature, DiffScan(tip, tuple(change.paths))), runs.side("the branch", tip)
    try:
        new = runs.side("the merge", head)
    except InstallError as error:
        return _rejections(replace(evidence, install_failure=error.output))
    tests = _tests(runs, verifier.test_gate, old, new) if verifier.test_gate else None
    cannot_run = unguarded.examine(tests, change, verifier.environments, new.environment)
    evidence = replace(evidence, tests=tests, unguarded=cannot_run)
    if exhausted := grouped(entry for entry in evidence.unguarded.relevant if entry.cause is MACHINE):
        raise Outage(f"The merge could not be checked. {exhausted[0].message}")
    if _cannot_run(tests) and any(part.verdict and _rests_on_tests(part.verdict) for part in parts):
        output = one_line(tests.head.result.output, 300) if tests else "Its tool is not installed."
        raise Outage(
            f"The test gate ran for the workers, and cannot run on this machine, which checks their merges: {output} "
            "`fleet-rlm doctor` here shows what it lacks."
        )
    missed = [*_newly_unrunnable(evidence, parts), *_missed_by_affected_tests(evidence, parts)]
    if (verdict := _rejections(evidence, missed)).objections:
        return verdict
    checks = tuple(check_gate(runs, gate, old, new, new) for gate in verifier.gates if gate.name != TEST)
    pre_commit = precommit.check(runs, old, new, change.paths)
    results = {command: ran for part in parts for command, ran in runs.commands(new, part.feature.acceptance).items()}
    evidence = replace(evidence, checks=checks, pre_commit=pre_commit, acceptance=results)
    evidence = replace(evidence, broken_acceptance=acceptance.broken(runs, new, landed))
    return _rejections(evidence, lost_tests(tests, [part.gained for part in parts]) if tests else ())


def newly_red(verifier: Verifier, tip: str, head: str, landed: Sequence[LandedAcceptance], report: Report) -> Verdict:
    """Reject a new head for the branch if a test or a gate fails on it, and does not on the branch as it is.

    This is for the commits of a new base. What they remove or skip is their authors' matter, and so is no finding.
    """
    runs, mirror = verifier.runs(report), verifier.environments.mirror
    change = Change(mirror.tree(tip), mirror.tree(head))
    evidence = Evidence(Feature(id="sync", description="The new base."), DiffScan(tip, tuple(change.paths)))
    if not change.paths:
        return Verdict.of(())
    try:
        new = runs.side("the synced branch", head)
    except InstallError as error:
        return _rejections(replace(evidence, install_failure=error.output))
    try:
        old = runs.side("the branch", tip)
    except InstallError:  # The new base's install command does not work on the old files.
        old = runs.side("the new base", verifier.environments.base)
    tests = _tests(runs, verifier.test_gate, old, new) if verifier.test_gate else None
    checks = tuple(check_gate(runs, gate, old, new, new) for gate in verifier.gates if gate.name != TEST)
    evidence = replace(evidence, tests=tests, checks=checks, broken_acceptance=acceptance.broken(runs, new, landed))
    is_known = test_matcher(verifier.environments.known_failures)
    return Verdict.of(found for found in _rejections(evidence).findings if not (found.test and is_known(found.test)))


def _newly_unrunnable(evidence: Evidence, parts: Sequence[Part]) -> list[Finding]:
    """Return findings on tests that cannot run on the merge, and that the changes' own verdicts do not name."""
    named = {test for part in parts if part.verdict for finding in part.verdict.findings for test in finding.tests}
    entries = tuple(entry for entry in evidence.unguarded.relevant if entry.key not in named)
    return list(unrunnable.findings(Unguarded(relevant=entries)))


def _missed_by_affected_tests(evidence: Evidence, parts: Sequence[Part]) -> list[Finding]:
    """Return the findings that a change's own verdict would have had, if the whole suite had run for it."""
    verdicts = [part.verdict for part in parts if part.verdict]
    if not (evidence.tests and any(verdict.is_partial for verdict in verdicts)):
        return []
    is_allowed = test_matcher([pattern for part in parts for pattern in part.feature.may_change_tests])

    def is_settled(name: str) -> bool:
        """The tests in a changed file are always among the affected ones."""
        return is_allowed(name) or ("::" in name and unit_of(name) in evidence.diff.paths)

    known = {(finding.rule, finding.test, finding.path) for verdict in verdicts for finding in verdict.findings}
    whole = rules.judge(replace(evidence, tests=replace(evidence.tests, may_change=is_settled)))
    return [
        finding
        for finding in whole.objections
        if finding.rule in _SHOWN_BY_ANY_TEST and (finding.rule, finding.test, finding.path) not in known
    ]


def _cannot_run(tests: SuiteRuns | None) -> bool:
    return not tests or not any(run.result.ok or run.named("passed") for run in (tests.base, tests.head))


def _rests_on_tests(verdict: Verdict) -> bool:
    return not any(finding.rule in ("no-tests", "base-unrunnable") for finding in verdict.findings)


def _tests(runs: Runs, gate: Gate, old: Side, new: Side) -> SuiteRuns | None:
    gate, before = tests_on_base(runs, old, gate)
    if before.lacks_tool_of(gate):
        return None
    after = runs.run(new, gate)
    failed = [] if after.result.killed_for else after.named("failed")
    reruns = flakes.rerun(runs, gate, old, new, [name for name in failed if before.outcome(name) == "passed"])
    reruns |= flakes.rerun_in_suite(runs, gate, new, [name for name in failed if name not in before.cases])
    return SuiteRuns(gate, before, after, reruns=reruns)


def _rejections(evidence: Evidence, more: Iterable[Finding] = ()) -> Verdict:
    """Keep only the rejections and the flakes. All else that needs review was settled when each change was verified."""
    whole = rules.judge(evidence)
    kept = [
        finding
        for finding in whole.findings
        if finding.severity == "reject" or finding.rule in ("flaky", "newly-flaky")
    ]
    return whole.with_findings([*kept, *more])
