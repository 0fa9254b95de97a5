"""Tells a test that the change broke from one that fails by chance, by rerunning it on both sides."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.evidence import Reruns
from fleet_rlm.verification.results import Case, function_of
from fleet_rlm.verification.runs import Runs, Side

MAX_SUSPECTS = 10
"""More test functions than this do not all fail by chance."""
MAX_SECONDS = 600
_MIN_ROUNDS, _STEADY_ROUNDS, _MAX_ROUNDS, _SUITE_ROUNDS = 2, 5, 20, 2
_CHANCE = re.compile(
    r"time|sleep|clock|\bnow\b|today|elapsed|random|shuffle|uuid|thread|lock|await|async|socket|connect|\bport\b|flak"
    r"|hypothesis|memory|resource",
    re.IGNORECASE,
)


def rerun(
    runs: Runs, gate: Gate, base: Side | None, head: Side, suspects: Sequence[str], *, is_plausible: bool = True
) -> dict[str, Reruns]:
    """Rerun tests that failed on `head`, and passed on `base` if that is given. A failure with no entry stands.

    Where a flake is not plausible, tests that fail once more on head alone, and pass on the base, are not run again.
    """
    functions = set(map(function_of, suspects))
    if not suspects or len(functions) > MAX_SUSPECTS:
        return {}
    alone = _Rounds(runs, gate, base, head, suspects, suspects)
    if not is_plausible:
        alone.again()
        if alone.is_decided:
            return alone.counts
    wanted = _STEADY_ROUNDS if len(functions) <= 2 else _MIN_ROUNDS
    while alone.rounds < _MIN_ROUNDS or (alone.rounds < wanted and alone.seconds < MAX_SECONDS):
        alone.again()
    if base is None or alone.is_decided:
        return alone.counts
    while alone.rounds < _MAX_ROUNDS and alone.seconds < MAX_SECONDS and alone.is_in_doubt:
        alone.again()
    # A test that always passes or always fails on its own may depend on the tests before it.
    steady = [name for name, (rounds, old, new) in alone.counts.items() if old == new and old in (0, rounds)]
    return alone.counts | _in_suite(runs, gate, base, head, steady)


def is_plausible(failures: Iterable[Case], affected: Collection[str] | None) -> bool:
    """Return whether chance may explain all these failures: they do not reach the change, or they speak of chance."""
    return all(case.file not in (affected or ()) or _CHANCE.search(case.detail) for case in failures)


def rerun_in_suite(runs: Runs, gate: Gate, side: Side, suspects: Sequence[str]) -> dict[str, Reruns]:
    """Rerun tests that have no base to compare with. Passing alone excuses none, as it may fail after another test."""
    alone = rerun(runs, gate, None, side, suspects)
    return _in_suite(runs, gate, None, side, [name for name, reruns in alone.items() if reruns.head < reruns.rounds])


def _in_suite(runs: Runs, gate: Gate, base: Side | None, head: Side, names: Sequence[str]) -> dict[str, Reruns]:
    suite = _Rounds(runs, gate, base, head, names, ())
    while suite.rounds < _SUITE_ROUNDS and any(reruns.head == reruns.rounds for reruns in suite.counts.values()):
        suite.again()
    return suite.counts


class _Rounds:
    """Counts how often the named tests fail on each side, in runs that `only` narrows."""

    def __init__(
        self, runs: Runs, gate: Gate, base: Side | None, head: Side, names: Sequence[str], only: Sequence[str]
    ) -> None:
        self._runs, self._gate, self._sides, self._names, self._only = runs, gate, (base, head), names, only
        self._failures: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        self.rounds, self.seconds = 0, 0.0

    def again(self) -> None:
        self.rounds += 1
        sides = list(zip(self._sides, self._failures, strict=True))
        for side, failures in sides if self.rounds % 2 else reversed(sides):  # Or a flake with a rhythm picks one side.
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
