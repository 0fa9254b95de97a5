"""Runs the test gate on a change: in full, or first on the affected tests alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.verification.affected import AffectedTests
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.claimed_names import is_same_file
from fleet_rlm.verification.evidence import Evidence, SuiteRuns
from fleet_rlm.verification.gathering.suite import SuiteExaminer
from fleet_rlm.verification.mutation.options import MutationOptions
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.regressions import broken
from fleet_rlm.verification.runs import Runs, Side

SLOW_SUITE = 5
"""A suite that takes fewer seconds than this always runs whole, since running a part first would save nothing."""


@dataclass(frozen=True)
class SuiteStages:
    runs: Runs
    gate: Gate
    all_gates: Sequence[Gate]
    base: Side
    head: Side
    change: Change
    before: GateRun
    """The base's run of the whole suite."""
    evidence: Evidence
    options: MutationOptions

    @property
    def is_slow(self) -> bool:
        return self.before.finished and self.before.result.seconds >= SLOW_SUITE

    def in_full(self) -> tuple[SuiteRuns, Roles]:
        after, feature = self.runs.run(self.head, self.gate), self.evidence.feature
        suite = self._examiner(after)
        return suite.examine(suite.compare(self.before, after, feature), feature, self.options), suite.roles

    def affected_first(self) -> tuple[SuiteRuns, Roles]:
        """Run the affected tests, and stop at the first failures. If they cannot stand for the suite, run it all."""
        before, feature = self.before, self.evidence.feature
        files = self._examiner(before).affected.files
        only = sorted({*files, *_claimed_files(self.evidence.handoff, before)}) if files else []
        after = self.runs.run(self.head, self.gate, only, stop_unless=before.named("failed"))
        if not only and after.finished:
            return self.in_full()  # That run is in the cache.
        suite = self._examiner(after, only)
        tests = suite.compare(before.within(only) if only else before, after, feature)
        if broken(tests):
            return replace(tests, left_out=len(before.cases.keys() - after.cases.keys())), suite.roles
        if not _is_complete(after, [file for file in only if file in self.head.tree]):
            return self.in_full()
        tests = replace(tests, left_out=len(before.cases) - len(tests.base.cases), whole_base=before, files=tuple(only))
        return suite.examine(tests, feature, self.options), suite.roles

    def _examiner(self, after: GateRun, only: Sequence[str] = ()) -> SuiteExaminer:
        change, hosts = self.change, frozenset(case.file for run in (self.before, after) for case in run.cases.values())
        roles = Roles.of(change.base, change.head, change.paths, self.all_gates, hosts)
        affected, repointed = AffectedTests(change, roles, self.before), self.evidence.structure.repointed
        return SuiteExaminer(self.runs, self.gate, self.base, self.head, roles, change, repointed, affected, only)


def _claimed_files(handoff: Handoff | None, run: GateRun) -> set[str]:
    claimed = [added.file for added in handoff.tests.added] if handoff else []
    files = {case.file for case in run.cases.values()}
    return {file for file in files if any(is_same_file(file, name) for name in claimed)}


def _is_complete(run: GateRun, files: Sequence[str]) -> bool:
    """Return whether a narrow run can stand for these files. It cannot if, say, it falls short of a coverage limit."""
    is_explained = run.result.ok or bool(run.named("failed"))
    return bool(files) and run.finished and is_explained and {case.file for case in run.cases.values()} >= set(files)
