"""The way into the verifier: a repository's gates, and what runs them on a base or on a change.

The modules that examine a change are slow to import, and a mission's first request does not wait for them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TYPE_CHECKING, Self

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import TEST, Gate, find_test_gate
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.verification.baseline import first_run, tests_on_base
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.checks_under_way import ChecksUnderWay
from fleet_rlm.verification.mutation.options import MutationOptions
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.run_limiter import RunLimiter
from fleet_rlm.verification.runs import Runs
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.workspace.environments import Environments

if TYPE_CHECKING:
    from fleet_rlm.verification.evidence import Evidence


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
        return find_test_gate(self.gates)

    def stopped_by(self, stop: Event, report: Report) -> Self:
        """Return the same verifier for one of several threads. `report` is told of installs."""
        return replace(self, environments=replace(self.environments, stop=stop, report=report))

    def runs(self, report: Report) -> Runs:
        return Runs(self.environments, self.cache, self.timeout, report, self.limiter, self._doubtful)

    def baseline(self, commit: str, report: Report) -> dict[Gate, GateRun]:
        """Run every gate on one commit, each in the form in which it would judge a change."""
        runs = self.runs(report)
        side = runs.side("the base", commit)
        return dict((tests_on_base if gate.name == TEST else first_run)(runs, side, gate) for gate in self.gates)

    def obstacles(self, commit: str, report: Report) -> list[obstacles.Obstacle]:
        """Run the test gate on a commit, and return what keeps tests from running, less the `knownFailures`."""
        if self.test_gate is None:
            return []
        runs, is_known = self.runs(report), obstacles.known_matcher(self.environments.known_failures)
        side = runs.side("the base", commit)
        gate, run = tests_on_base(runs, side, self.test_gate)
        entries = obstacles.unrunnable(gate, run, side.tree, self.environments.install_failures(side.environment))
        return obstacles.grouped(entry for entry in entries if not is_known(entry))

    def hook_edits(self, base: str, head: str, report: Report) -> Mapping[str, str | None]:
        """Return the files that the base's pre-commit hooks would rewrite in a change, as in `GateRun.rewritten`."""
        from fleet_rlm.verification import precommit

        return precommit.edits(self.runs(report), base, head)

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
    ) -> "Evidence":
        """Gather the evidence on a change. Raises `FleetError` where none can be gathered.

        `affected_only` is for a change that the merge queue will test in full. Of a slow suite, only the affected tests
        then run, and the first failures end the examination.
        """
        from fleet_rlm.verification.examination import Examination

        runs, mutation = self.runs(report), replace(self.mutation, coverage=coverage)
        examination = Examination(runs, self.gates, base, head, mutation, self.under_way, log, landed)
        return examination.evidence(feature, handoff, affected_only=affected_only)
