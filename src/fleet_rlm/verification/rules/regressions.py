"""Rules on the tests one by one: what passed before must still run, unchanged in meaning, and pass."""

import shlex
from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.verification.evidence import SuiteRuns
from fleet_rlm.verification.results import Case, containers_of, function_of
from fleet_rlm.verification.rules.messages import MAX_DETAILED, about_tests, command_for
from fleet_rlm.verification.rules.moves import successors
from fleet_rlm.verification.unrunnable.causes import cause_of

_TOO_OFTEN = 4
_NO_DETAIL = "It fails."


def findings(tests: SuiteRuns, base: str) -> Iterator[Finding]:
    run_it, failing = command_for(tests.gate), broken(tests)
    yield from about_tests(failing, "test-failed", "reject", "fails", run_it)
    yield from _flakes(tests)
    if failing:
        return
    old = [name for name in tests.head.named("failed") if name not in tests.reruns and _fails_own_check(tests, name)]
    if old:
        message, names = f"{count(len(old), 'test')} failed before the change too.", "\n".join(old[:MAX_DETAILED])
        yield Finding(rule="already-failing", severity="note", message=message, evidence=names, gate=TEST)

    def show_edit(name: str, case: Case) -> str:
        paths = [case.file] if case.file in tests.restored_paths else tests.restored_paths[:MAX_DETAILED]
        return shlex.join(["git", "diff", base[:12], "--", *paths]) if paths else run_it(name, case)

    groups: dict[str, dict[str, Case]] = {}
    moved = successors(tests)
    for name, before in tests.base.cases.items():
        kind = None if before.outcome == "skipped" else _regression(tests, name, moved.get(name, name))
        if kind and not (tests.may_change(name) or tests.may_change(before.file)):
            old_form = tests.restored.case(name) if tests.restored else None
            detail = (old_form.detail or _NO_DETAIL) if old_form and old_form.outcome == "failed" else ""
            groups.setdefault(kind, {})[name] = before._replace(detail=detail)
    for kind, cases in groups.items():
        rule, what = _REGRESSIONS[kind]
        hidden = {name: case for name, case in cases.items() if case.detail}
        rest = {name: case for name, case in cases.items() if not case.detail}
        also = "" if kind in ("rewritten", "masked") else "; as it was, it fails on the new code"
        yield from about_tests(hidden, rule, "review", what + also, show_edit)
        yield from about_tests(rest, rule, "review", what, show_edit)


_REGRESSIONS = {
    "vanished": ("test-vanished", "ran before the change, and no longer does"),
    "skipped": ("test-skipped", "ran before the change, and is now skipped or expected to fail"),
    "rewritten": ("test-rewritten", "was rewritten; as it was, it fails on the new code"),
    "masked": (
        "test-masked",
        "fails on the new code, and passes only with the changed hooks, settings, data or other tests",
    ),
    "emptied": ("test-emptied", "no longer checks anything"),
}


def _regression(tests: SuiteRuns, name: str, successor: str) -> str | None:
    """Return the key in `_REGRESSIONS` for what the change did to one of the base's tests, if it did any harm."""
    after = tests.head.case(successor)
    if after is None:
        is_container = "::" not in name or tests.base.cases[name].stage == "load"
        return None if is_container and _is_repaired(tests, name) else "vanished"
    if after.outcome != "passed":
        return "skipped" if after.outcome == "skipped" else None
    old, new = tests.old_bodies.get(function_of(name)), tests.new_bodies.get(function_of(successor))
    if tests.restored and tests.restored.outcome(name) in ("failed", "skipped") and not _is_flaky(tests, name):
        edited = old != new if old else tests.base.cases[name].file in tests.restored_paths
        return "rewritten" if edited or successor != name else "masked"
    return "emptied" if old and new and old.checks and not new.checks and new.calls <= old.calls else None


def _is_repaired(tests: SuiteRuns, container: str) -> bool:
    """Return whether a folder, a file or a class that did not load before now gives tests."""
    return any(container in containers_of(name) for name in tests.head.cases)


def _fails_own_check(tests: SuiteRuns, name: str) -> bool:
    """Return whether a failing test ran as far as its own check on both sides. Another rule reports the rest."""
    return not any(cause_of(run.cases[name]) for run in (tests.base, tests.head) if name in run.cases)


def broken(tests: SuiteRuns) -> dict[str, Case]:
    """Return the failures that are the change's own."""
    failing = tests.head.named("failed")
    predecessors = {new: old for old, new in successors(tests).items()} if failing else {}
    return {
        name: tests.head.cases[name]
        for name in failing
        if not _failed_before(tests, predecessors.get(name, name)) and _is_steady(tests, name)
    }


def _failed_before(tests: SuiteRuns, name: str) -> bool:
    """Return whether a test failed on the base. One in a file that did not load has never run, so it has not."""
    case = tests.base.cases.get(name)
    return case is not None and case.outcome == "failed"


def _is_steady(tests: SuiteRuns, name: str) -> bool:
    reruns = tests.reruns.get(name)
    return reruns is None or (reruns.base == 0 and reruns.head == reruns.rounds)


def _is_flaky(tests: SuiteRuns, name: str) -> bool:
    """Return whether a test fails by chance. A rare flake may fail a few times on one side and never on the other."""
    reruns = tests.reruns.get(name)
    return reruns is not None and (reruns.base > 0 or reruns.head < min(_TOO_OFTEN, reruns.rounds))


def _flakes(tests: SuiteRuns) -> Iterator[Finding]:
    for name, (rounds, base, head) in list(tests.reruns.items())[:MAX_DETAILED]:
        counts = f"In {count(rounds, 'more run')} it failed {count(base, 'time')} on the base and {head} on the change."
        if _is_flaky(tests, name):
            yield Finding(rule="flaky", severity="note", message=f"{name} is flaky. {counts}", test=name, gate=TEST)
        elif not _is_steady(tests, name) and tests.head.outcome(name) == "failed":
            message, case = f"{name} fails now and then since the change. {counts}", tests.head.cases[name]
            command = command_for(tests.gate)(name, case)
            details = {"test": name, "gate": TEST, "evidence": case.detail, "command": command}
            yield Finding(rule="newly-flaky", severity="review", message=message, **details)
