"""Lays out the workers' attempts on an axis of working time, from which long pauses are cut."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fleet_rlm.domain.views import Stint

MAX_PAUSE, MAX_BARS = 5, 300
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)


class Bar(NamedTuple):
    stint: Stint
    row: int
    left: float
    width: float
    """Percent of the axis, as `left` is."""
    seconds: float


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]
    rows: int
    ticks: list[tuple[float, int]]
    """Percent, and seconds."""
    pauses: list[float]
    seconds: float


def lay_out(stints: Sequence[Stint]) -> Timeline:
    """Put each stint in the first row that is free. `stints` are in the order of their starts."""
    ends: list[float] = []
    placed, pauses, cut = [], [], 0.0
    for stint in (shown := stints[-MAX_BARS:]):
        start, seconds = (stint.start - shown[0].start).total_seconds() - cut, (stint.end - stint.start).total_seconds()
        if (idle := start - max(ends, default=0)) > MAX_PAUSE:
            cut, start = cut + idle, max(ends)
            pauses.append(start)
        row = next((at for at, end in enumerate(ends) if end <= start + 1e-6), len(ends))
        ends[row : row + 1] = [start + max(seconds, 0)]
        placed.append((stint, row, start, max(seconds, 0)))
    whole = max([*ends, 1])
    step = next((size for size in _STEPS if whole / size <= 7), math.ceil(whole / 7 / 86_400) * 86_400)
    whole = math.ceil(2 * whole / step) * step / 2  # It grows in steps, so that most updates move no finished bar.

    def percent(seconds: float) -> float:
        return round(100 * seconds / whole, 3)

    bars = [Bar(stint, row, percent(at), max(percent(seconds), 0.15), seconds) for stint, row, at, seconds in placed]
    ticks = [(percent(tick), tick) for tick in range(0, math.ceil(whole * 0.94), step)]
    return Timeline(bars, len(ends), ticks, list(map(percent, pauses)), max(ends, default=0))
