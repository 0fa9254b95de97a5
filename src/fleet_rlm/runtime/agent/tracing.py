"""Shows a whole mission to DSPy's callbacks as one call of a module, so that a tracer makes one trace of it."""

from collections.abc import Callable

import dspy


class FleetMission(dspy.Module):
    def __init__(self, run: Callable[[], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._run = run

    def forward(self, mission: str) -> dspy.Prediction:
        self._run()
        return dspy.Prediction(mission=mission)


def traced(mission: str, run: Callable[[], None]) -> None:
    if dspy.settings.callbacks:
        FleetMission(run)(mission=mission)
    else:
        run()
