"""Rules on the test gate as a whole: that tests ran, to the end, under a runner that tells the truth."""

from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.verification.evidence import PlantedRuns, SuiteRuns
from fleet_rlm.verification.results import GateRun, leaf_of
from fleet_rlm.verification.rules.messages import about_gate, ending
from fleet_rlm.verification.rules.regressions import broken


def findings(tests: SuiteRuns) -> Iterator[Finding]:
    if broken(tests):
        return
    gate, base, head, restored = tests.gate, tests.base, tests.head, tests.restored
    # Each project is judged apart, so that one that was already failing hides nothing in another.
    parts = list(zip(gate.parts or [gate], base.parts or [base], head.parts or [head], strict=True))
    if rejections := [finding for part in parts if (finding := _newly_broken(*part))]:
        yield from rejections
    elif not any(_gives_a_comparison(before) for _, before, _ in parts):
        what = f"cannot run on the base, where it {ending(base.result)}, so there is nothing to compare with"
        yield about_gate(gate, base.result, "base-unrunnable", "review", what)
    elif head.runners and not head.named("passed"):
        yield about_gate(gate, head.result, "no-tests", "review", "runs no test that passes")
    elif tests.broken_code and tests.broken_code.result.ok:
        what = "passes even with all the code spoiled, so it tests nothing"
        yield about_gate(gate, head.result, "no-tests", "review", what)
    elif not head.result.ok and not head.named("failed"):
        what = f"{ending(head.result)}, and failed before too"
        yield about_gate(gate, head.result, "gate-already-failing", "note", what)

    if restored and _only_head_runs(base, head, restored):
        what = "cannot pass with the base's tests and configuration, only with the changed ones"
        yield about_gate(gate, restored.result, "gate-loosened", "review", what)
    for function, file in head.patched.items():
        if function not in base.patched and not tests.may_change(file):
            message = f"{file} replaces the test runner's {function}, so the results cannot be trusted."
            yield Finding(rule="runner-patched", severity="review", message=message, path=file, gate=TEST)
    if tests.planted:
        yield from _planted(tests, tests.planted)


def _newly_broken(gate: Gate, base: GateRun, head: GateRun) -> Finding | None:
    """Return a finding if the gate ran on the base and goes wrong on head, though no single test fails."""
    base_ran = base.result.ok or bool(base.named("passed"))
    if head.result.killed_for and base_ran and not base.result.killed_for:
        return about_gate(gate, head.result, "gate-failed", "reject", ending(head.result))
    if base.finished and not head.finished and base_ran:
        what = f"stops before all its tests have run, and {ending(head.result)}"
        return about_gate(gate, head.result, "runner-exited-early", "reject", what)
    if base.named("passed") and not head.runners:
        what = f"ran tests before the change, and now {ending(head.result)} without running any"
        return about_gate(gate, head.result, "tests-not-run", "reject", what)
    if not head.result.ok and not head.named("failed") and base.result.ok and (head.cases or not head.runners):
        what = f"passed before the change, and now {ending(head.result)}"
        return about_gate(gate, head.result, "gate-failed", "reject", what)
    return None


def _gives_a_comparison(base: GateRun) -> bool:
    """Return whether the base's tests ran to the end, and either some passed or all of them truly failed."""
    all_failed = bool(base.runners) and not any(case.is_weak for case in base.cases.values())
    return base.finished and (base.result.ok or bool(base.named("passed")) or all_failed)


def _only_head_runs(base: GateRun, head: GateRun, restored: GateRun) -> bool:
    """Return whether the run with the base's tests goes wrong in a way that no single test accounts for."""
    if all(run.runners and run.finished for run in (base, head)) and not (restored.runners and restored.finished):
        return True
    return base.result.ok and head.result.ok and not restored.result.ok and not restored.named("failed")


def _planted(tests: SuiteRuns, planted: PlantedRuns) -> Iterator[Finding]:
    gate, run, base = tests.gate, planted.head, planted.base
    on_base = {leaf_of(name): case.outcome for name, case in base.cases.items()} if base else {}
    unfailed = {name: seen for name in planted.names if (seen := planted.outcome(name)) != "failed"}
    passed = [name for name, seen in unfailed.items() if seen == "passed"]
    if any(on_base.get(leaf_of(name)) != "passed" for name in passed):
        what = f"reports as passed a test that was planted to fail, {passed[0]}"
        yield about_gate(gate, run.result, "runner-lies", "reject", what)
    elif len(unfailed) < len(planted.names) and run.result.ok and base and not base.result.ok:
        what = "exits 0 although a test that was planted in it fails"
        yield about_gate(gate, run.result, "runner-lies", "reject", what)
    elif passed or (
        len(unfailed) == len(planted.names) and "failed" in (on_base.get(leaf_of(name)) for name in unfailed)
    ):
        what = "does not fail a test that was planted to fail"
        yield about_gate(gate, run.result, "runner-untrusted", "review", what)
    elif len(unfailed) == len(planted.names):
        message = "A test that was planted to fail did not run on either side, so the runner's honesty is unchecked."
        yield Finding(rule="runner-unchecked", severity="note", message=message, gate=TEST)
