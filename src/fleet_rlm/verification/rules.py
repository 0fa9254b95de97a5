"""Pure functions from evidence to findings. Each rule's name has a row in docs/verifier.md."""

from collections.abc import Iterator, Mapping

from pathspec import GitIgnoreSpec

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.domain.text import clip, count, printable
from fleet_rlm.domain.verdict import Finding, Severity, Verdict
from fleet_rlm.verification.evidence import Case, Evidence, GateRun
from fleet_rlm.verification.gates import TEST

MAX_TESTS_NAMED = 20


def judge(evidence: Evidence) -> Verdict:
    findings = list(before_running(evidence))
    if not findings:
        findings = [*_gates(evidence), *_acceptance(evidence)]
    return Verdict.of(findings)


def before_running(evidence: Evidence) -> Iterator[Finding]:
    """What settles the verdict with no gate run."""
    if not evidence.changed:
        yield Finding(rule="empty-change", severity="reject", message="No file has changed.")
    for path in GitIgnoreSpec.from_lines(evidence.feature.off_limits).match_files(evidence.changed):
        yield Finding(rule="off-limits", severity="reject", message=f"{path} is off limits.", path=str(path))
    for path in evidence.nested_repositories:
        message = f"{path} is a git repository of its own, so its files are not in the change. Remove {path}/.git."
        yield Finding(rule="nested-repository", severity="reject", message=message, path=path)
    if evidence.install_failure is not None:
        message = "The changed dependencies do not install."
        yield Finding(rule="install-failed", severity="reject", message=message, evidence=evidence.install_failure)


def _gates(evidence: Evidence) -> Iterator[Finding]:
    for name, base in evidence.base.items():
        if base.absent:
            yield _about(base, "gate-skipped", "note", "is skipped: its tool is not installed")
        elif name == TEST:
            yield from _tests(base, evidence.head[name])
        else:
            yield from _by_exit_code(base, evidence.head[name], "note")
    if TEST not in evidence.head:
        message = "No test command could be run, so nothing shows that the change works."
        yield Finding(rule="no-tests", severity="review", message=message)


def _by_exit_code(base: GateRun, head: GateRun, if_both_fail: Severity) -> Iterator[Finding]:
    if base.result.ok and not head.result.ok:
        yield _about(head, "gate-failed", "reject", f"passed before the change, and now {_ending(head.result)}")
    elif not head.result.ok:
        yield _about(head, "gate-already-failing", if_both_fail, f"{_ending(head.result)}, and failed before too")


def _tests(base: GateRun, head: GateRun) -> Iterator[Finding]:
    if not head.cases:
        if base.cases and head.result.ok:
            yield _about(head, "tests-not-run", "reject", "reported its tests before the change, and now reports none")
        elif head.cases is not None and not base.cases:
            yield _about(head, "no-tests", "review", "finds no test to run")
        else:
            yield from _by_exit_code(base, head, "review")
        return
    before, after = base.cases or {}, head.cases
    failing = {name: case for name, case in after.items() if case.outcome == "failed"}
    broken = {name: case for name, case in failing.items() if before.get(name, Case("passed")).outcome != "failed"}
    yield from _each(broken, "test-failed", "reject", "fails")
    if broken:
        return
    if old := sorted(failing):
        message = f"{count(len(old), 'test')} failed before the change too."
        yield Finding(
            rule="already-failing", severity="note", message=message, evidence="\n".join(old[:MAX_TESTS_NAMED])
        )
    else:
        yield from _by_exit_code(base, head, "review")
    ran = {name for name, case in before.items() if case.outcome != "skipped"}
    gone = {name: Case("skipped") for name in sorted(ran - after.keys()) if "::" in name}
    skipped = {name: case for name, case in after.items() if case.outcome == "skipped" and name in ran}
    yield from _each(gone, "test-vanished", "review", "ran before the change, and is gone")
    yield from _each(skipped, "test-skipped", "review", "ran before the change, and is now skipped")
    if not any(case.outcome == "passed" for case in after.values()):
        yield _about(head, "no-tests", "review", "has no test that passes")


def _each(cases: Mapping[str, Case], rule: str, severity: Severity, what: str) -> Iterator[Finding]:
    for name, case in list(cases.items())[:MAX_TESTS_NAMED]:
        yield Finding(
            rule=rule, severity=severity, message=f"{name} {what}.", test=name, gate=TEST, evidence=case.detail
        )
    if (more := len(cases) - MAX_TESTS_NAMED) > 0:
        yield Finding(
            rule=rule, severity=severity, message=f"The same holds for {count(more, 'more test')}.", gate=TEST
        )


def _acceptance(evidence: Evidence) -> Iterator[Finding]:
    for command, result in evidence.acceptance.items():
        if not result.ok:
            yield Finding(
                rule="acceptance-failed",
                severity="reject",
                message=f"An acceptance command {_ending(result)}.",
                command=command,
                evidence=_output(result),
            )


def _about(run: GateRun, rule: str, severity: Severity, what: str) -> Finding:
    gate = run.gate
    message = f"The {gate.name} gate {what}."
    return Finding(
        rule=rule,
        severity=severity,
        message=message,
        gate=gate.name,
        command=gate.command,
        evidence=_output(run.result),
    )


def _ending(result: Result) -> str:
    return f"is killed at the {result.killed_for} limit" if result.killed_for else f"exits {result.exit_code}"


def _output(result: Result) -> str:
    return clip(printable(result.output).strip(), 4000)
