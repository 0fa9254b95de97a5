"""What the verifier concludes."""

from collections.abc import Collection, Iterable
from typing import Literal, Self

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.text import count

CANNOT_RUN = "tests-cannot-run"
AFFECTED_ONLY = "affected-tests-only"

Severity = Literal["reject", "error", "review", "note"]
Ruling = Literal["accepted", "needs-review", "rejected", "error"]
Depth = Literal["test-by-test", "exit-code", "none"]
_RULINGS: dict[Severity, Ruling] = {
    "reject": "rejected",
    "error": "error",
    "review": "needs-review",
    "note": "accepted",
}


class Finding(Frozen):
    rule: str
    severity: Severity
    message: str
    evidence: str = ""
    test: str | None = None
    path: str | None = None
    line: int | None = None
    """The line of `path`, as the change has it, that the finding is about."""
    gate: str | None = None
    command: str | None = None
    tests: tuple[str, ...] = ()
    """For `tests-cannot-run`, all the tests, files and commands that it is about."""


class Verdict(Frozen):
    verdict: Ruling
    findings: tuple[Finding, ...] = ()
    depth: Depth = "none"
    """How closely the tests could be looked at."""
    runners: tuple[str, ...] = ()
    tests_passed: int | None = None
    tests_total: int | None = None
    """It includes those that failed, were skipped or could not run."""

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Self:
        """Make a verdict in which the gravest finding decides, and comes first."""
        ordered = tuple(sorted(findings, key=lambda finding: list(_RULINGS).index(finding.severity)))
        return cls(verdict=_RULINGS[ordered[0].severity] if ordered else "accepted", findings=ordered)

    @property
    def objections(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity != "note")

    @property
    def is_partial(self) -> bool:
        """Whether it rests on a part of the suite, so that the change may not land on this verdict alone."""
        return any(finding.rule == AFFECTED_ONLY for finding in self.findings)

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        """Return the verdict that these findings give, in the place of its own, on the same tests."""
        judged = self.of(findings)
        return self.replace(verdict=judged.verdict, findings=judged.findings)

    def completed_by(self, whole: "Verdict") -> Self:
        """Return a partial verdict as it is once the whole suite has passed."""
        findings = tuple(finding for finding in self.findings if finding.rule != AFFECTED_ONLY)
        return self.replace(findings=findings, tests_passed=whole.tests_passed, tests_total=whole.tests_total)

    @property
    def tally(self) -> str:
        """How many tests passed, out of how many. It is empty where no runner reported."""
        if self.tests_passed is None:
            return ""
        if self.is_partial:
            return f"{count(self.tests_passed, 'affected test')} passed, and the whole suite runs before it lands"
        if self.tests_total is None:
            return f"{count(self.tests_passed, 'test')} passed"
        return f"{self.tests_passed:,} of {count(self.tests_total, 'test')} passed"

    @property
    def unrunnable(self) -> tuple[str, ...]:
        """The tests for which it asks a person, because they cannot run."""
        return tuple(test for finding in self.objections if finding.rule == CANNOT_RUN for test in finding.tests)

    def excusing(self, accepted: Collection[str]) -> Self:
        """Return the verdict as it is once a person has accepted that these tests cannot run."""
        known, findings = set(accepted), []
        for finding in self.findings:
            if finding.severity == "review" and finding.tests and known.issuperset(finding.tests):
                finding = finding.replace(severity="note", message=f"{finding.message} A person has accepted that.")
            findings.append(finding)
        return self.with_findings(findings)
