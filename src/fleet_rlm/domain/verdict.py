"""What the verifier concludes."""

from collections.abc import Iterable
from typing import Literal, Self

from fleet_rlm.domain.base import Frozen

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
    gate: str | None = None
    command: str | None = None


class Verdict(Frozen):
    verdict: Ruling
    findings: tuple[Finding, ...] = ()
    depth: Depth = "none"
    """How closely the tests could be looked at."""
    runners: tuple[str, ...] = ()
    tests_passed: int | None = None

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Self:
        """The gravest finding decides, and comes first."""
        ordered = tuple(sorted(findings, key=lambda finding: list(_RULINGS).index(finding.severity)))
        return cls(verdict=_RULINGS[ordered[0].severity] if ordered else "accepted", findings=ordered)

    @property
    def objections(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity != "note")
