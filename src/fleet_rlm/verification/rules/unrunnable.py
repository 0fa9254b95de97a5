"""The rule on tests that cannot run here. A test that fails on the base guards nothing."""

from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.verdict import CANNOT_RUN, Finding, Severity
from fleet_rlm.verification.evidence import Unguarded
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.verification.unrunnable.causes import MACHINE


def findings(unguarded: Unguarded) -> Iterator[Finding]:
    groups: list[tuple[tuple[obstacles.Unrunnable, ...], Severity, str]] = [
        (unguarded.relevant, "review", ""),
        (unguarded.known, "note", " They are listed in `knownFailures`."),
        (unguarded.unrelated, "note", " They do not bear on this change."),
    ]
    for entries, severity, excuse in groups:
        for obstacle in obstacles.grouped(entries):
            first = obstacle.entries[0]
            yield Finding(
                rule=CANNOT_RUN,
                severity=severity,
                message=obstacle.message + excuse,
                evidence=obstacle.evidence,
                test=None if first.is_command else first.name,
                path=next(iter(first.files), None),
                gate=TEST,
                command=first.name if first.is_command else None,
                # A full disk is no reason to stop asking, so such a finding names nothing that could be accepted.
                tests=obstacle.tests if obstacle.cause is not MACHINE else (),
            )
