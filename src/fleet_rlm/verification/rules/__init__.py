"""Pure functions from evidence to findings. Each rule's name has a row in docs/verifier.md."""

from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Depth, Finding, Verdict
from fleet_rlm.verification.evidence import Evidence
from fleet_rlm.verification.rules import claims, diff, gates, red_before_green, regressions, suite, unrunnable


def is_settled(evidence: Evidence) -> bool:
    """Return whether the change is rejected with nothing run."""
    return any(finding.severity == "reject" for finding in diff.findings(evidence))


def judge(evidence: Evidence) -> Verdict:
    """Apply every rule to the evidence, and return the verdict."""
    findings, tests = list(diff.findings(evidence)), evidence.tests
    if not is_settled(evidence):
        if tests:
            findings += [
                *regressions.findings(tests, evidence.diff.base),
                *unrunnable.findings(evidence.unguarded),
                *suite.findings(tests),
                *red_before_green.findings(tests),
            ]
        findings += [*gates.findings(evidence), *claims.findings(evidence)]
    depth: Depth = "none"
    if tests:
        depth = "test-by-test" if tests.head.runners or tests.base.runners else "exit-code"
    return Verdict.of(Finding.model_validate(encodable(finding.model_dump())) for finding in findings).replace(
        depth=depth,
        runners=tests.head.runners if tests else (),
        tests_passed=len(tests.head.named("passed")) if tests and tests.head.runners else None,
        tests_total=evidence.unguarded.total if tests and tests.head.runners else None,
    )
