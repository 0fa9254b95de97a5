"""Whether a round's numbers are those of the original."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from fleet_rlm.domain.refactoring import Config, Delta, Forward, Ruling, Tolerance

_NOISE = 0.001
"""Seconds."""


def deltas(
    values: Mapping[str, float | None], targets: Mapping[str, float | None], usual: Tolerance, config: Config
) -> tuple[Delta, ...]:
    """A value that is missing or no number never passes, on either side."""

    def delta(name: str, target: float | None) -> Delta:
        tolerance, value = config.metric_tolerances.get(name, usual), values.get(name)
        allowed = min(max(tolerance.absolute, abs(target or 0) * (tolerance.percent / 100)), 1e300)
        gap = math.inf if value is None or target is None else abs(value - target)
        return Delta(name=name, value=value, target=target, allowed=allowed, ok=gap <= allowed * (1 + 1e-9))

    return tuple(delta(*it) for it in targets.items())


def ruling(found: Sequence[Delta]) -> Ruling:
    return "FAIL" if not any(it.ok for it in found) else "PASS" if all(it.ok for it in found) else "PARTIAL"


def worst(rulings: Iterable[str]) -> Ruling:
    given = set(rulings)
    return "FAIL" if "FAIL" in given else "PARTIAL" if "PARTIAL" in given else "PASS"


def forwards(old: Sequence[Forward], new: Sequence[Forward], config: Config) -> Iterator[tuple[Ruling, str]]:
    """Other operations with the same results are for a person to judge. A slowdown is only told of."""
    if len(old) != len(new):
        yield "FAIL", f"A model was called {len(new)} times, and {len(old)} times on the original."
    for number, (was, now) in enumerate(zip(old, new, strict=False), 1):
        if changed := sorted(set(was.parameters) ^ set(now.parameters)):
            yield (
                "FAIL",
                f"In call {number}, the parameters differ, so checkpoints would not load: {', '.join(changed[:4])}.",
            )
        if (gap := _gap(was, now)) > config.tensor_tolerance:
            yield (
                "FAIL",
                f"In call {number}, the output differs by {gap:.3g}, and {config.tensor_tolerance:g} is allowed.",
            )
        if first := next((it for it in zip_longest(was.graph, now.graph, fillvalue="nothing") if it[0] != it[1]), None):
            yield "PARTIAL", f"In call {number}, the graph has {first[1]} in the place of {first[0]}."
    before, after = (sum(it.seconds or 0 for it in calls) for calls in (old, new))
    if before and after - before > _NOISE and (percent := (after / before - 1) * 100) > config.slowdown_percent:
        yield (
            "PASS",
            f"Warning: the model is {percent:.0f}% slower: {after * 1000:.3g} ms against {before * 1000:.3g} ms.",
        )


def _gap(was: Forward, now: Forward) -> float:
    if list(map(len, was.tensors)) != list(map(len, now.tensors)):
        return math.inf
    pairs = [it for tensors in zip(was.tensors, now.tensors, strict=True) for it in zip(*tensors, strict=True)]
    return max((math.inf if a is None or b is None else abs(a - b) for a, b in pairs if a != b), default=0)


def described(delta: Delta) -> str:
    if delta.value is None or delta.target is None:
        side = "" if delta.value is None else " on the original"
        return f"{delta.name}: missing or not a number{side}"
    gap = delta.value - delta.target
    share = f", {gap / abs(delta.target):+.2%}" if delta.target else ""
    where = "within" if delta.ok else "outside"
    return f"{delta.name}: {delta.value:g} against {delta.target:g} ({gap:+.3g}{share}), {where} ±{delta.allowed:.3g}"
