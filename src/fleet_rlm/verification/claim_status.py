"""Sets each claim of a handoff beside what a verdict says of it. What was not checked is never confirmed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.handoff import AddedCase, Handoff
from fleet_rlm.domain.verdict import Finding, Verdict

ClaimState = Literal["confirmed", "refuted", "doubted", "unchecked"]
_BY_SEVERITY: dict[str, ClaimState] = {"reject": "refuted", "review": "doubted"}
_BY_VERDICT: dict[str, ClaimState] = {"accepted": "confirmed", "rejected": "refuted", "needs-review": "doubted"}
_NOT_REACHED = "The verifier did not get this far."
_FAILED_COMMAND = "A failure may be what was expected, so it is not repeated."


@dataclass(frozen=True)
class ClaimStatus:
    kind: Literal["result", "command", "test", "check"]
    claim: str
    detail: str
    state: ClaimState
    remark: str = ""
    findings: tuple[Finding, ...] = ()


def claim_statuses(handoff: Handoff, verdict: Verdict | None) -> list[ClaimStatus]:
    """Return each claim's status. The first is the claim that the work is done, with all findings on no other claim."""
    # A change that is rejected with no test run, or at its first failure, may not have had its claims read.
    is_reached = verdict and (verdict.depth != "none" or verdict.verdict in ("accepted", "needs-review"))
    read = verdict if verdict and is_reached and not (verdict.is_partial and verdict.verdict == "rejected") else None
    findings = [finding for finding in verdict.findings if finding.rule.startswith("claim")] if verdict else []
    parts = [*_commands(handoff, read, findings), *_tests(handoff, read, findings)]
    parts += [
        ClaimStatus("check", check.action, check.observed, "unchecked", "No program can repeat this.")
        for check in handoff.verification.interactive_checks
    ]
    return [_result(handoff, verdict, {finding for part in parts for finding in part.findings}), *parts]


def _result(handoff: Handoff, verdict: Verdict | None, placed: set[Finding]) -> ClaimStatus:
    claim = handoff.salient_summary, handoff.what_was_implemented
    if verdict is None:
        why = "There is no verdict." if handoff.success_state == "success" else "Only a success is verified."
        return ClaimStatus("result", *claim, "unchecked", why)
    remark = {
        "test-by-test": f"{verdict.tally or 'No test passed'} in a clean sandbox.",
        "exit-code": "The tests were judged by their exit code alone.",
        "none": "No test ran.",
    }[verdict.depth]
    if any(finding.severity != "note" for finding in placed):
        remark = f"{remark} A claim below does not hold.".strip()
    rest = tuple(finding for finding in verdict.findings if finding not in placed)
    return ClaimStatus("result", *claim, _BY_VERDICT.get(verdict.verdict, "unchecked"), remark, rest)


def _commands(handoff: Handoff, verdict: Verdict | None, findings: Sequence[Finding]) -> Iterator[ClaimStatus]:
    runs = handoff.verification.commands_run
    last = {LoggedCommand.plain(run.command): run for run in runs}
    for run in runs:
        plain, claim = LoggedCommand.plain(run.command), (run.command, f"Exit {run.exit_code}. {run.observation}")
        if run.exit_code or not plain:
            yield ClaimStatus("command", *claim, "unchecked", _FAILED_COMMAND)
        elif last[plain] is not run:
            yield ClaimStatus("command", *claim, "unchecked", "Only its last run counts.")
        elif found := tuple(finding for finding in findings if finding.command == run.command):
            yield ClaimStatus("command", *claim, _BY_SEVERITY.get(found[0].severity, "unchecked"), findings=found)
        elif verdict:
            yield ClaimStatus("command", *claim, "confirmed", "It succeeds on the final files.")
        else:
            yield ClaimStatus("command", *claim, "unchecked", _NOT_REACHED)


def _tests(handoff: Handoff, verdict: Verdict | None, findings: Sequence[Finding]) -> Iterator[ClaimStatus]:
    for file in handoff.tests.added:
        for case in file.cases or (AddedCase(name=""),):
            claim = f"{file.file}::{case.name}".removesuffix("::"), case.verifies
            in_file = (finding for finding in findings if finding.path == file.file)
            if found := tuple(finding for finding in in_file if (finding.test or "") == case.name):
                yield ClaimStatus("test", *claim, _BY_SEVERITY.get(found[0].severity, "unchecked"), findings=found)
            elif not verdict:
                yield ClaimStatus("test", *claim, "unchecked", _NOT_REACHED)
            elif not case.name:
                yield ClaimStatus("test", *claim, "confirmed", "The file exists.")
            elif verdict.tests_passed:
                yield ClaimStatus("test", *claim, "confirmed", "It exists, and it passes.")
            else:
                yield ClaimStatus("test", *claim, "unchecked", "It is in the file, but no runner reported on it.")
