"""Tells a test that the change broke from one that fails by chance, by rerunning it on both sides."""

from collections.abc import Sequence

from fleet_rlm.verification.evidence import Reruns
from fleet_rlm.verification.gates import Gate
from fleet_rlm.verification.results import function_of
from fleet_rlm.verification.runs import Runs, Side

MAX_SUSPECTS = 10
"""More test functions than this do not all fail by chance."""
_UNSTEADY, _IN_SUITE = 8, 2


def rerun(
    runs: Runs, gate: Gate, base: Side, head: Side, suspects: Sequence[str], *, rounds: int = 3
) -> dict[str, Reruns]:
    """For tests that passed on `base` and failed on `head`. A test without an entry is broken beyond doubt."""
    functions = set(map(function_of, suspects))
    if not suspects or len(functions) > MAX_SUSPECTS:
        return {}

    def failures(side: Side, rounds: int, only: Sequence[str]) -> dict[str, int]:
        made = [runs.run(side, gate, only, again=number) for number in range(1, rounds + 1)]
        return {name: sum(run.outcome(name) != "passed" for run in made) for name in suspects}

    def both(rounds: int, only: Sequence[str]) -> dict[str, Reruns]:
        before, after = failures(base, rounds, only), failures(head, rounds, only)
        return {name: Reruns(rounds, before[name], after[name]) for name in suspects}

    rounds = rounds if len(functions) <= 2 else 1
    counts = both(rounds, suspects)
    if any(it.base == 0 and it.head == rounds for it in counts.values()):
        return {name: it for name, it in counts.items() if it.base}
    if rounds == 1 or any(0 < it.base < rounds or 0 < it.head < rounds for it in counts.values()):
        counts = both(_UNSTEADY, suspects)
    # A test that always passes or always fails on its own may depend on the tests before it.
    steady = [name for name, it in counts.items() if it.base == it.rounds or it.base == it.head == 0]
    if steady:
        in_suite = both(_IN_SUITE, ())
        counts |= {name: in_suite[name] for name in steady}
    return counts
