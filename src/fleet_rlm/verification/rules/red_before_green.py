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
    elif not (tests.mutations and tests.mutations.is_noticed is not None):
        message = (
            "The new tests fail without the change only because a name cannot be imported or found. "
            "That is weak evidence."
        )
        yield Finding(rule="weak-red", severity="note", message=message, test=next(iter(failing), None), gate=TEST)
