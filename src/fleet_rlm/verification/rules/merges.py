"""The rules that only a merge can break."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.verification.evidence import SuiteRuns
from fleet_rlm.verification.results import GateRun, function_of, leaf_of
from fleet_rlm.verification.rules.messages import MAX_DETAILED


def running(run: GateRun) -> Counter[str]:
    """Count the test functions of each name that ran. Failures count, since other rules judge those."""
    functions = {function_of(name) for name, case in run.cases.items() if case.outcome != "skipped" and "::" in name}
    return Counter(encodable(leaf_of(name)) for name in functions)


def dropped_tests(tests: SuiteRuns, gained: Mapping[str, int]) -> Iterator[Finding]:
    """Ask for review where a worker has carried a change over to a new base, and left out a test that it had added."""
    kept = running(tests.head)
    for name in [name for name, number in gained.items() if number > 0 and not kept[name]][:MAX_DETAILED]:
        message = f"A test named {name} runs on the branch, and not after the sync."
        yield Finding(rule="test-lost-in-merge", severity="review", message=message, test=name, gate=TEST)


def lost_tests(tests: SuiteRuns, gains: Iterable[Mapping[str, int]]) -> Iterator[Finding]:
    """Reject a merge that loses a test. Two of one name can merge cleanly, and the second then hides the first."""
    expected = running(tests.base)
    for gained in gains:
        expected.update(gained)
    for name in list(+expected - running(tests.head))[:MAX_DETAILED]:
        message = f"A test named {name} runs on the branch or in one of the changes, and not after the merge."
        yield Finding(rule="test-lost-in-merge", severity="reject", message=message, test=name, gate=TEST)
