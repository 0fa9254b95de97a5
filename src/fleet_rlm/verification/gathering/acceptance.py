"""Runs the `acceptance` commands of the features that have landed, which hold for the rest of a mission."""

from collections.abc import Iterable

from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.verification.evidence import BrokenAcceptance
from fleet_rlm.verification.runs import Runs, Side


def broken(runs: Runs, side: Side, landed: Iterable[LandedAcceptance]) -> tuple[BrokenAcceptance, ...]:
    """Return the commands that fail. Each feature's commands share a sandbox, and a repeated list runs once."""
    features = {entry.commands: entry.feature for entry in landed}
    return tuple(
        BrokenAcceptance(feature, command, result)
        for commands, feature in features.items()
        for command, result in runs.commands(side, commands).items()
        if not result.ok
    )
