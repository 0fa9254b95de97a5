"""Compares a round's metrics and model calls with those of the original code."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from fleet_rlm.domain.refactoring import Config, Delta, Forward, Ruling, Tolerance

_NOISE_MS = 1


def deltas(
    values: Mapping[str, float | None], targets: Mapping[str, float | None], usual: Tolerance, config: Config
) -> tuple[Delta, ...]:
    """Compares each metric with its target. A value that is missing or no number, on either side, never passes."""

    def delta(name: str, target: float | None) -> Delta:
        tolerance, value = config.metric_tolerances.get(name, usual), values.get(name)
        allowed = min(max(tolerance.absolute, abs(target or 0) * (tolerance.percent / 100)), 1e300)
        gap = math.inf if value is None or target is None else abs(value - target)
        return Delta(name=name, value=value, target=target, allowed=allowed, ok=gap <= allowed * (1 + 1e-9))

    return tuple(delta(name, target) for name, target in targets.items())


def ruling(found: Sequence[Delta]) -> Ruling:
    return "FAIL" if not any(delta.ok for delta in found) else "PASS" if all(delta.ok for delta in found) else "PARTIAL"


def worst(rulings: Iterable[str]) -> Ruling:
    given = set(rulings)
    return "FAIL" if "FAIL" in given else "PARTIAL" if "PARTIAL" in given else "PASS"


def forwards(old: Sequence[Forward], new: Sequence[Forward], config: Config) -> Iterator[tuple[Ruling, str]]:
    """Compares the calls of a model. Other operations with the same results are for a person to judge."""
    if len(old) != len(new):
        yield "FAIL", f"A model was called {len(new)} times, and {len(old)} times on the original."
    for number, (was, now) in enumerate(zip(old, new, strict=False), 1):
        call = f"In call {number}"
        if changed := sorted(set(was.parameters) ^ set(now.parameters)):
            yield "FAIL", f"{call}, the parameters differ, so checkpoints would not load: {', '.join(changed[:4])}."
        if (gap := _gap(was, now)) > config.tensor_tolerance:
            yield "FAIL", f"{call}, the output differs by {gap:.3g}, and {config.tensor_tolerance:g} is allowed."
        for old_operation, new_operation in zip_longest(was.graph, now.graph, fillvalue="nothing"):
            if old_operation != new_operation:
                yield "PARTIAL", f"{call}, the graph has {new_operation} in the place of {old_operation}."
                break
    before, after = (sum(forward.seconds or 0 for forward in calls) * 1000 for calls in (old, new))
    if before and after - before > _NOISE_MS and (percent := (after / before - 1) * 100) > config.slowdown_percent:
        yield "PASS", f"Warning: the model is {percent:.0f}% slower: {after:.3g} ms against {before:.3g} ms."


def _gap(was: Forward, now: Forward) -> float:
    if list(map(len, was.tensors)) != list(map(len, now.tensors)):
        return math.inf
    pairs = [pair for tensors in zip(was.tensors, now.tensors, strict=True) for pair in zip(*tensors, strict=True)]
    return max((math.inf if a is None or b is None else abs(a - b) for a, b in pairs if a != b), default=0)


def describe(delta: Delta) -> str:
    if delta.value is None or delta.target is None:
        side = "" if delta.value is None else " on the original"
        return f"{delta.name}: missing or not a number{side}"
    gap = delta.value - delta.target
    share = f", {gap / abs(delta.target):+.2%}" if delta.target else ""
    where = "within" if delta.ok else "outside"
    return f"{delta.name}: {delta.value:g} against {delta.target:g} ({gap:+.3g}{share}), {where} ±{delta.allowed:.3g}"
