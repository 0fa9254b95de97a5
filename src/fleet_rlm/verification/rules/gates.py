"""Rules on what is judged by its exit code: lint, typecheck, pre-commit and acceptance commands."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet_rlm.domain.feature import REFACTOR_SKILL
from fleet_rlm.domain.gate import PRE_COMMIT, PRE_COMMIT_CONFIG, Gate
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.domain.verdict import Finding, Severity
from fleet_rlm.verification.diagnostics import Diagnostic
from fleet_rlm.verification.evidence import Evidence, GateResults, PreCommit
from fleet_rlm.verification.precommit import SECOND_RUN
from fleet_rlm.verification.rules import new_errors
from fleet_rlm.verification.rules.messages import MAX_DETAILED, about_gate, ending, output

_HOOK = re.compile(r"^- hook id: (\S+)\n(?:- duration.*\n)?(- exit code)?", re.MULTILINE)
_HOOK_DETAILS = re.compile(r"^- hook id: (\S+)\n((?:- .*\n)*)", re.MULTILINE)
_HOOK_CANNOT_RUN = re.compile(r"^- hook id: (\S+)\n(?:- .*\n)*\nExecutable `.*` not found", re.MULTILINE)


def findings(evidence: Evidence) -> Iterator[Finding]:
    for gate in evidence.absent:
        yield about_gate(gate, Result(127, ""), "gate-skipped", "note", "is skipped: its tool is not installed")
    if not evidence.tests:
        message = "No test command could be run, so nothing shows that the change works."
        yield Finding(rule="no-tests", severity="review", message=message)
    elif evidence.feature.skill_name == REFACTOR_SKILL and (red := evidence.tests.base.named("failed")):
        message = f"{red[0]} failed before the refactoring, so the tests cannot show that behaviour is kept."
        yield Finding(rule="red-baseline", severity="review", message=message, test=red[0])
    for check in evidence.checks:
        yield from _check(check, evidence.diff.paths)
    if evidence.pre_commit:
        yield from pre_commit(
            evidence.pre_commit, evidence.diff.paths, reconfigured=PRE_COMMIT_CONFIG in evidence.configuration
        )
    for command, result in evidence.acceptance.items():
        if not result.ok:
            message = f"An acceptance command {ending(result)}."
            yield Finding(
                rule="acceptance-failed", severity="reject", message=message, command=command, evidence=output(result)
            )


def _check(check: GateResults, changed: Sequence[str]) -> Iterator[Finding]:
    gate, head = check.gate, check.head
    if check.base is None:
        return
    if not check.base.ok:
        if not head.ok:
            yield _failing_again(gate, check.base, head, changed)
    elif not head.ok:
        yield about_gate(gate, head, "gate-failed", "reject", f"passed before the change, and now {ending(head)}")
    elif check.restored:
        what = f"passes only with its changed configuration; with the base's it {ending(check.restored)}"
        yield about_gate(gate, check.restored, "gate-loosened", "review", what)


def _failing_again(gate: Gate, base: Result, head: Result, changed: Sequence[str]) -> Finding:
    errors = new_errors.compare(base, head, changed)
    if errors.new:
        return _new_errors(gate, head, errors, changed)
    if errors.obstacle:
        outcome = f"New errors would not show, since {errors.obstacle}"
    elif errors.doubtful:
        outcome = f"It reports {count(len(errors.doubtful), 'error')} that the base does not, which may be old or new"
    else:
        outcome = f"It reports {count(errors.old, 'old error')}, and no new one"
    note = about_gate(gate, head, "gate-already-failing", "note", f"{ending(head)}, and failed before too. {outcome}")
    return note.replace(evidence=_listed(errors.doubtful)) if errors.doubtful else note


def _new_errors(gate: Gate, head: Result, errors: new_errors.Comparison, changed: Sequence[str]) -> Finding:
    what = f"failed before too, but now has {count(len(errors.new), 'new error')}. The old ones may stay"
    quoted, first = _listed(errors.new), errors.new[0]
    if errors.lookalikes:
        quoted += f"\nThese read the same, so the new one may be among them:\n{_listed(errors.lookalikes)}"
    path = new_errors.changed_path(first.path, changed)
    line = first.line if path and first.line and not errors.lookalikes else None
    return about_gate(gate, head, "gate-new-errors", "reject", what).replace(evidence=quoted, path=path, line=line)


def _new_in_hooks(results: PreCommit, changed: Sequence[str]) -> new_errors.Comparison:
    """Compare the hooks' second runs. They are given only the changed files, so errors in others may be old."""
    if not results.base:
        return new_errors.Comparison()
    base, head = (replace(run, output=run.output.rpartition(SECOND_RUN)[2]) for run in (results.base, results.head))
    errors = new_errors.compare(base, head, changed)
    return replace(errors, new=tuple(error for error in errors.new if new_errors.changed_path(error.path, changed)))


def _listed(errors: Sequence[Diagnostic]) -> str:
    lines = [one_line(str(error), 400) for error in errors[:MAX_DETAILED]]
    return "\n".join(lines + ([f"And {len(errors) - len(lines):,} more."] if errors[MAX_DETAILED:] else []))


def _failing(result: Result) -> list[str]:
    """Return the hooks that still fail after the formatters have made their edits."""
    return [hook for hook, code in _HOOK.findall(result.output.rpartition(SECOND_RUN)[2]) if code]


def _rewriting(output: str) -> list[str]:
    return [hook for hook, details in _HOOK_DETAILS.findall(output) if "files were modified" in details]


def pre_commit(results: PreCommit, changed: Sequence[str] = (), *, reconfigured: bool = False) -> Iterator[Finding]:
    gate, head = Gate(PRE_COMMIT, "pre-commit run", PRE_COMMIT_CONFIG), results.head
    if results.left_out and head.exit_code != 127:
        what = f"ran without the hooks that could not be installed: {', '.join(results.left_out)}"
        yield about_gate(gate, Result(1, results.install_problem), "gate-skipped", "note", what)
    if head.ok:
        return
    hooks, failing = dict(_HOOK.findall(head.output)), _failing(head)
    excused = {*_HOOK_CANNOT_RUN.findall(head.output), *(_failing(results.base) if results.base else ())}
    failed = [hook for hook in failing if hook not in excused]
    if not hooks:
        cause = Result(1, results.install_problem or head.output)
        yield about_gate(gate, cause, "gate-skipped", "note", "is skipped: its hooks could not be installed")
    elif failed:
        severity: Severity = "review" if reconfigured else "reject"
        rule = "gate-loosened" if reconfigured else "gate-failed"
        yield about_gate(gate, head, rule, severity, f"fails, by the base's hooks: {', '.join(failed)}")
    elif failing and not reconfigured and (errors := _new_in_hooks(results, changed)).new:
        yield _new_errors(gate, head, errors, changed)
    elif failing:
        what = f"fails, in hooks that could not pass before either: {', '.join(failing)}"
        yield about_gate(gate, head, "gate-already-failing", "note", what)

    first, _, second = head.output.partition(SECOND_RUN)
    if rewriting := _rewriting(first):
        what = f"would rewrite {', '.join(results.rewritten[:5]) or 'files'}, in these hooks: {', '.join(rewriting)}"
        if set(rewriting) <= set(_rewriting(second)):
            yield about_gate(gate, head, "formatter-edits", "note", f"{what}. They do so on every run")
        elif reconfigured or (results.base and set(rewriting) <= set(_rewriting(results.base.output))):
            yield about_gate(gate, head, "formatter-edits", "review", f"{what}. The change may not be the cause")
        else:
            yield about_gate(gate, head, "formatter-edits", "reject", f"{what}. Make those edits part of the change")
