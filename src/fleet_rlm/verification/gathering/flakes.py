"""Tells a test that the change broke from one that fails by chance, by rerunning it on both sides."""

from collections import Counter
from collections.abc import Sequence

from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.evidence import Reruns
from fleet_rlm.verification.results import function_of
from fleet_rlm.verification.runs import Runs, Side

MAX_SUSPECTS = 10
"""More test functions than this do not all fail by chance."""
MAX_SECONDS = 600
_FEWEST, _STEADY, _MOST, _IN_SUITE = 2, 5, 20, 2


def rerun(runs: Runs, gate: Gate, base: Side | None, head: Side, suspects: Sequence[str]) -> dict[str, Reruns]:
    """For tests that failed on `head`. `base` is where they passed, if anywhere. Without an entry, a failure stands."""
    functions = set(map(function_of, suspects))
    if not suspects or len(functions) > MAX_SUSPECTS:
        return {}
    tally = _Rounds(runs, gate, base, head, suspects, suspects)
    while tally.rounds < _FEWEST or (len(functions) <= 2 and tally.rounds < _STEADY and tally.seconds < MAX_SECONDS):
        tally.again()
    if base is None or tally.is_decided:
        return tally.counts
    while tally.rounds < _MOST and tally.seconds < MAX_SECONDS and tally.is_in_doubt:
        tally.again()
    # A test that always passes or always fails on its own may depend on the tests before it.
    steady = [
        name
        for name, reruns in tally.counts.items()
        if reruns.base == reruns.head and reruns.base in (0, reruns.rounds)
    ]
    in_suite = _Rounds(runs, gate, base, head, steady, ())
    while in_suite.rounds < _IN_SUITE and any(reruns.head == reruns.rounds for reruns in in_suite.counts.values()):
        in_suite.again()
    return tally.counts | in_suite.counts


def rerun_in_suite(runs: Runs, gate: Gate, side: Side, suspects: Sequence[str]) -> dict[str, Reruns]:
    """For tests with no base to compare with. Passing on its own excuses none, as it may fail after another test."""
    alone = rerun(runs, gate, None, side, suspects)
    in_suite = _Rounds(
        runs, gate, None, side, [name for name, reruns in alone.items() if reruns.head < reruns.rounds], ()
    )
    while in_suite.rounds < _IN_SUITE and any(reruns.head == reruns.rounds for reruns in in_suite.counts.values()):
        in_suite.again()
    return in_suite.counts


class _Rounds:
    def __init__(
        self, runs: Runs, gate: Gate, base: Side | None, head: Side, names: Sequence[str], only: Sequence[str]
    ) -> None:
        self._runs, self._gate, self._sides, self._names, self._only = runs, gate, (base, head), names, only
        self._failures: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        self.rounds, self.seconds = 0, 0.0

    def again(self) -> None:
        self.rounds += 1
        turns = list(zip(self._sides, self._failures, strict=True))
        for side, failures in turns if self.rounds % 2 else reversed(turns):  # Or a flake with a rhythm picks one side.
            if side:
                run = self._runs.run(side, self._gate, self._only, again=self.rounds)
                failures.update(name for name in self._names if run.outcome(name) != "passed")
                self.seconds += run.result.seconds

    @property
    def counts(self) -> dict[str, Reruns]:
        return {name: Reruns(self.rounds, self._failures[0][name], self._failures[1][name]) for name in self._names}

    @property
    def is_decided(self) -> bool:
        """Whether a test function fails on head alone, every time. One flaky case puts its other cases in doubt."""
        counts = self.counts.items()
        unsteady = {function_of(name) for name, reruns in counts if reruns.base or reruns.head < reruns.rounds}
        return any(function_of(name) not in unsteady for name, _ in counts)

    @property
    def is_in_doubt(self) -> bool:
        """Whether a test has failed again on head, and so far never on the base."""
        return any(reruns.base == 0 and reruns.head > 0 for reruns in self.counts.values())
