"""Gathers the evidence on what the test gate could not guard, between a base and a change."""

from collections.abc import Sequence

from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import SuiteRuns, Unguarded
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.verification.unrunnable.obstacles import InstallFailures, Unrunnable, known_matcher
from fleet_rlm.verification.unrunnable.relevance import Relevance


def examine(
    tests: SuiteRuns, change: Change, known_failures: Sequence[str], failed_installs: InstallFailures
) -> Unguarded:
    """Sort the tests that cannot run. Other rules judge those that ran on the base, which the change has broken."""
    before, after = (
        {entry.name: entry for entry in obstacles.unrunnable(tests.gate, run, tree, failed_installs)}
        for run, tree in ((tests.base, change.base), (tests.head, change.head))
    )
    entries = [
        entry
        for name, entry in after.items()
        if (name in before if entry.is_command else tests.base.outcome(name) != "passed")
    ]
    # A test that could not run on the base, and that now fails its assertion, may have been broken by the change.
    entries += [
        entry
        for name, entry in before.items()
        if entry.is_test and name not in after and tests.head.outcome(name) == "failed"
    ]
    relevance = Relevance(change)
    known, relevant, unrelated = list[Unrunnable](), list[Unrunnable](), list[Unrunnable]()
    is_known = known_matcher(known_failures)
    for entry in entries:
        (known if is_known(entry) else relevant if relevance.may_matter(entry) else unrelated).append(entry)
    return Unguarded(tuple(relevant), tuple(known), tuple(unrelated), obstacles.total(tests.head, after.values()))
