"""Detects an agent that repeats itself."""

import re
from collections.abc import Sequence

from fleet_rlm.domain.step import Step

WARN_AT, STOP_AT = 6, 12
_LONGEST_CYCLE = 4
_TIMINGS = re.compile(r"\d+\.\d+ ?m?s\b|\b\d+ ?ms\b|0x[0-9a-f]{6,}|pytest-\d+")


def repeats(steps: Sequence[Step]) -> int:
    """Count how often in a row the newest step, or the newest few, came with the same calls and results."""
    calls = [[(call.name, call.args) for call in step.reply.calls] for step in steps[-STOP_AT * _LONGEST_CYCLE :]]

    def same(one: int, other: int) -> bool:
        return calls[one] == calls[other] and _results(steps[one]) == _results(steps[other])

    most = 0
    for period in range(1, min(_LONGEST_CYCLE, len(calls)) + 1):
        matched = 0
        while matched + period < len(calls) and same(-1 - matched, -1 - matched - period):
            matched += 1
        most = max(most, matched // period + 1)
    return most


def _results(step: Step) -> list[str]:
    return [_TIMINGS.sub("", result) for result in step.results]
