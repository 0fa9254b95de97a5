"""What `submit` answers when the work goes on."""

from collections.abc import Sequence

from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import CANNOT_RUN, Finding, Verdict

_WITH_EVIDENCE = 4
_HIDDEN = (
    "A check that you are not shown fails. Read the feature again, and make it work for every input that it covers."
)


def findings(verdict: Verdict) -> str:
    return "\n".join(
        _finding(finding, position < _WITH_EVIDENCE) for position, finding in enumerate(verdict.objections)
    )


def _finding(finding: Finding, with_evidence: bool) -> str:
    if finding.rule == "acceptance-failed":
        return f"- {finding.rule}: {_HIDDEN}"
    if finding.rule == "acceptance-broken":
        return f"- {finding.rule}: {finding.message} You are not shown it. Keep that feature working as it did."
    command = f" See: `{finding.command}`" if finding.command else ""
    evidence = f"\n{finding.evidence}" if finding.evidence and with_evidence else ""
    return f"- {finding.rule}: {finding.message}{command}{evidence}"


def sent_back(verdict: Verdict, left: int, rewritten: Sequence[str] = ()) -> str:
    """Word a verdict for the worker, without tests that could not run before either: those are the user's to mend."""
    verdict = verdict.replace(findings=tuple(finding for finding in verdict.findings if finding.rule != CANNOT_RUN))
    if verdict.verdict == "needs-review":
        heading = "Not accepted yet. A person would have to review this:"
        ending = "Mend what you did not intend. If it is intended, submit again with the reason in your summary."
    else:
        heading = "Rejected. The verifier checked your files, less those that git ignores, in a clean sandbox:"
        ending = (
            f"Your files are as you left them. Mend the cause and submit again; you have {count(left, 'more chance')}."
        )
    if rewritten:
        ending += f" The pre-commit hooks have since rewritten {', '.join(rewritten[:20])}."
    return f"{heading}\n{findings(verdict)}\n{ending}"


def not_recorded(problem: str) -> str:
    return (
        f"Not submitted, since git cannot record your files:\n{problem}\nRemove or ignore the cause, and submit again."
    )


def unresolved(paths: Sequence[str]) -> str:
    return f"Not submitted: conflict markers are left in {', '.join(paths[:20])}. Resolve them, and submit again."
