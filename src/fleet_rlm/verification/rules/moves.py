"""Follows tests that were moved, renamed or given other parameter ids."""

from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher

from fleet_rlm.verification.evidence import SuiteRuns
from fleet_rlm.verification.results import GateRun, function_of, leaf_of, unit_of

Key = Callable[[str], object]
_ALIKE = 0.6
_MAX_COMPARISONS = 20_000


def successors(tests: SuiteRuns) -> dict[str, str]:
    """Map each of the base's tests that head lacks to the new test that took its place, if one did, one for one."""
    base, head = tests.base.cases, tests.head.cases
    gone = [name for name in base if name not in head and "::" in name]
    new = [name for name in head if name not in base and "::" in name] if gone else []
    found: dict[str, str] = {}

    def pair(old_key: Key, new_key: Key) -> None:
        taken = set(found.values())
        waiting: dict[object, list[str]] = {}
        for name in reversed(new):
            if name not in taken and (key := new_key(name)) is not None:
                waiting.setdefault(key, []).append(name)
        for name in gone:
            if name not in found and (candidates := waiting.get(old_key(name))):
                found[name] = candidates.pop()

    for key in (lambda name: name.partition("::")[2], function_of, leaf_of, _documented):
        pair(key, key)
    renamed = _renamed(tests, [name for name in gone if name not in found], list(set(new) - set(found.values())))
    pair(lambda name: renamed.get(function_of(name)), function_of)
    # A title that is made at run time has no body to compare; such tests go by their file, as parameters do.
    pair(
        lambda name: None if function_of(name) in tests.old_bodies else base[name].file,
        lambda name: (
            None if function_of(name) in tests.new_bodies or head[name].file.endswith(".py") else head[name].file
        ),
    )
    return found | dict(zip(_unloaded(tests.base, tests.head), _unloaded(tests.head, tests.base), strict=False))


def _documented(name: str) -> str | None:
    """Return what a Python doctest is about, without the module that it is in."""
    unit, _, title = name.partition("::")
    return title.rpartition(".")[2] if unit.endswith(".py") and "." in title and "[" not in title else None


def _unloaded(run: GateRun, other: GateRun) -> list[str]:
    """Return the files that do not load, and that the other side does not have."""
    units = [name for name in run.named("failed") if "::" not in name]
    return sorted(set(units) - set(map(unit_of, other.cases))) if units else []


def _renamed(tests: SuiteRuns, gone: list[str], new: list[str]) -> dict[str, str]:
    """Map each test function that is gone to the new one whose body is most like its own."""
    old_names, new_names = dict.fromkeys(map(function_of, gone)), sorted(set(map(function_of, new)))
    old_functions = {name: body for name in old_names if (body := tests.old_bodies.get(name))}
    new_functions = {name: body for name in new_names if (body := tests.new_bodies.get(name))}
    if len(old_functions) * len(new_functions) > _MAX_COMPARISONS:
        by_words = {body.words: name for name, body in new_functions.items()}
        return {name: by_words[body.words] for name, body in old_functions.items() if body.words in by_words}
    cases = Counter(map(function_of, new))

    def likeness(old: tuple[str, ...], other: str) -> float:
        words = new_functions[other].words
        if cases[other] > 1 and len(set(old) - set(words)) <= len(set(old)) // 5:  # Folded into parameters.
            return 1
        return SequenceMatcher(None, old[:300], words[:300], autojunk=False).ratio()

    scores = [
        (likeness(old.words, other), name, other) for name, old in old_functions.items() for other in new_functions
    ]
    found: dict[str, str] = {}
    for score, name, other in sorted(scores, reverse=True):
        if score >= _ALIKE and name not in found and cases[other] > 0:
            found[name] = other
            cases[other] -= 1
    return found
