"""Pure functions from evidence to findings. Each rule's name has a row in docs/verifier.md."""

from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.domain.verdict import AFFECTED_ONLY, Depth, Finding, Verdict
from fleet_rlm.verification.evidence import Evidence, SuiteRuns
from fleet_rlm.verification.rules import claims, diff, gates, mutation, red_before_green, regressions, suite, unrunnable
from fleet_rlm.verification.rules.messages import ending, output


def is_settled(evidence: Evidence) -> bool:
    """Return whether the change is rejected with nothing run."""
    return any(finding.severity == "reject" for finding in diff.findings(evidence))


def _scope(tests: SuiteRuns) -> Iterator[Finding]:
    if tests.left_out is not None:
        message = f"This verdict leaves out {count(tests.left_out, 'test')}. They all run before a change lands."
        yield Finding(rule=AFFECTED_ONLY, severity="note", message=message, gate=TEST)


def _broken_acceptance(evidence: Evidence) -> Iterator[Finding]:
    for feature, command, result in evidence.broken_acceptance:
        message = f"An acceptance command of {feature}, which has landed, now {ending(result)}."
        details = {"command": command, "evidence": output(result)}
        yield Finding(rule="acceptance-broken", severity="reject", message=message, **details)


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
                *(mutation.findings(tests.mutations) if tests.mutations else ()),
                *_scope(tests),
            ]
        findings += [*gates.findings(evidence), *_broken_acceptance(evidence), *claims.findings(evidence)]
    depth: Depth = "none"
    if tests:
        depth = "test-by-test" if tests.head.runners or tests.base.runners else "exit-code"
    return Verdict.of(Finding.model_validate(encodable(finding.model_dump())) for finding in findings).replace(
        depth=depth,
        runners=tests.head.runners if tests else (),
        tests_passed=len(tests.head.named("passed")) if tests and tests.head.runners else None,
        tests_total=evidence.unguarded.total if tests and tests.head.runners else None,
    )
