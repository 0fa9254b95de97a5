"""Red before green: a feature needs a test that fails without it."""

from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.verification.evidence import SuiteRuns
from fleet_rlm.verification.results import Case, GateRun


def red_tests(green: GateRun, other: GateRun) -> dict[str, Case]:
    """Return the tests that pass in one run and fail in the other, each with its failure."""
    return {name: case for name in green.named("passed") if (case := other.case(name)) and case.outcome == "failed"}


def has_strong_red(green: GateRun, other: GateRun) -> bool:
    """Return whether one of those tests fails for more than a missing name."""
    return any(not case.is_weak for case in red_tests(green, other).values())


def findings(tests: SuiteRuns) -> Iterator[Finding]:
    if not (red := tests.red):
        return
    failing = red_tests(tests.head, red.run) if red.run else {}
    if red.run is None or (not failing and (red.run.result.ok or red.run.named("passed"))):
        message = "No test fails without the change, so none shows that the feature works. Add one."
        yield Finding(rule="no-red-test", severity="review", message=message, gate=TEST)
    elif not tests.head.cases or has_strong_red(tests.head, red.run):
        return
    elif red.gutted and not red_tests(tests.head, red.gutted) and red.gutted.named("passed"):
        message = (
            "The new tests fail without the change only for a missing name, and pass when its functions do nothing."
        )
        yield Finding(
            rule="no-red-test", severity="review", message=message, evidence="\n".join(red.functions), gate=TEST
        )
    else:
        strengthened = red.gutted and any("::" in name for name in red.gutted.named("failed"))
        more = "They also fail when its functions do nothing." if strengthened else "That is weak evidence."
        message = f"The new tests fail without the change only because a name cannot be imported or found. {more}"
        yield Finding(rule="weak-red", severity="note", message=message, test=next(iter(failing), None), gate=TEST)
