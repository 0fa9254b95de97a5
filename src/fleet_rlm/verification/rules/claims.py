"""Rules on the handoff, claim by claim."""

import re
from collections.abc import Iterator

from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.verdict import Finding, Severity
from fleet_rlm.verification.claimed_names import SEPARATOR, is_named, is_same_file
from fleet_rlm.verification.evidence import ClaimedCommand, Evidence
from fleet_rlm.verification.rules.messages import ending, output

_NEEDS_HISTORY = re.compile(r"(^|[;&|] *)git (?!grep)")  # A clean sandbox has no other branch, and nothing to commit.
_NOT_SHELL = re.compile(r"command not found|syntax error|unexpected EOF")


def findings(evidence: Evidence) -> Iterator[Finding]:
    if evidence.handoff:
        for file in evidence.handoff.tests.added:
            yield from _tests(evidence, file.file, [case.name for case in file.cases])
    for claim in evidence.commands:
        yield from _command(claim)


def _tests(evidence: Evidence, file: str, names: list[str]) -> Iterator[Finding]:
    def finding(rule: str, severity: Severity, name: str | None, what: str) -> Finding:
        message = f"The handoff names {name + ' in ' if name else ''}{file}, which {what}."
        return Finding(rule=rule, severity=severity, message=message, test=name, path=file)

    text = evidence.claimed_files.get(file)
    cases = evidence.tests.head.cases if evidence.tests else {}
    here = {name: case for name, case in cases.items() if not case.file or is_same_file(case.file, file)}
    for name in names or [""]:
        outcomes = {case.outcome for test, case in here.items() if is_named(test, name)}
        if text is None or (name and not outcomes and not _is_written(name, file, text)):
            yield finding("claimed-test-missing", "reject", name or None, "does not exist")
        elif "failed" in outcomes:
            if name:
                yield finding("claimed-test-failed", "reject", name, "fails")
        elif "passed" not in outcomes and cases and name:
            yield finding("claimed-test-not-run", "review", name, "the test gate skips or does not run")


def _is_written(name: str, file: str, text: str) -> bool:
    """Return whether the file's text defines a test that no runner reported."""
    leaf = re.escape(SEPARATOR.split(name.partition("[")[0].removesuffix("()"))[-1])
    if file.endswith(".py"):
        return bool(re.search(rf"\b(def|class) {leaf}\b", text))
    title = re.escape(re.split(r"::| > ", name)[-1])
    return bool(re.search(rf"(?<!\w)({title}(?!\w)|{leaf}\()", text))


def _command(claim: ClaimedCommand) -> Iterator[Finding]:
    result = claim.repeated
    if result and result.ok:
        return
    claimed = f"The handoff says that `{one_line(claim.command, 200)}` succeeded"
    details = {"command": claim.command, "evidence": output(result) if result else ""}
    is_prose = result and result.exit_code in (2, 127) and _NOT_SHELL.search(result.output) and not claim.is_gate
    if claim.logged not in (None, 0) or (claim.is_gate and result):
        ended = f"it {ending(result)}" if result else f"it exited {claim.logged}"
        yield Finding(rule="claim-false", severity="reject", message=f"{claimed}, and {ended}.", **details)
    elif result is None or is_prose or result.killed_for or _NEEDS_HISTORY.search(claim.command):
        message = f"{claimed}. That could not be checked: it cannot be repeated in a clean sandbox."
        yield Finding(rule="claim-unchecked", severity="note", message=message, **details)
    else:
        message = f"{claimed}, and on the final files in a clean sandbox it {ending(result)}."
        message += " List only checks that hold there."
        yield Finding(rule="claim-not-repeated", severity="review", message=message, **details)
