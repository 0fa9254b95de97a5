"""Shows checks and verdicts in a terminal, and a verdict as Markdown for a pull request."""

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.display.terminal import STYLES, plain, print_hanging
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.text import MAX_MARKDOWN, count, folded, one_line, span
from fleet_rlm.domain.verdict import Finding, Verdict

_MARKS = {"reject": ("✗", "red"), "error": ("✗", "red"), "review": ("?", "yellow"), "note": ("·", "dim")}
_CHECK_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}
_EVIDENCE_LINES, _WITH_EVIDENCE = 14, 5


def print_check(out: Console, check: Check) -> None:
    mark, style = _CHECK_MARKS[check.status]
    print_hanging(out, Text(f"{mark} {check.name:<12}", style), plain(check.message))


def _depth(verdict: Verdict) -> str:
    if verdict.depth == "test-by-test":
        runners = f" ({', '.join(filter(str.isalnum, verdict.runners))})" if verdict.runners else ""
        return f"Judged test by test{runners}: {verdict.tally or 'no test passed'}."
    if verdict.depth == "exit-code":
        return "Judged by exit code alone, so a skipped test would not show. A JUnit path in the manifest looks deeper."
    return "No test was run."


def _noted_lines(finding: Finding) -> list[str]:
    """Return the place and the text of each line that a note is about."""
    if finding.severity != "note" or not (finding.path and finding.line):
        return []
    quoted = enumerate(finding.evidence.split("\n")[:_EVIDENCE_LINES], finding.line)
    return [one_line(f"{finding.path}:{number}: {text}", 400) for number, text in quoted]


def print_verdict(out: Console, verdict: Verdict) -> None:
    for position, finding in enumerate(verdict.findings):
        mark, style = _MARKS[finding.severity]
        lines = [plain(finding.message) + Text(f"  [{finding.rule}]", "dim")]
        if finding.severity != "note" and position < _WITH_EVIDENCE:
            lines += [plain(f"│ {line}", "dim") for line in finding.evidence.splitlines()[-_EVIDENCE_LINES:]]
        lines += [plain(f"│ {line}", "dim") for line in _noted_lines(finding)]
        if finding.severity != "note" and finding.command:
            lines.append(plain(f"$ {finding.command}", "cyan"))
        print_hanging(out, Text(f"{mark} ", style), Text("\n").join(lines))
    result = verdict.verdict, f"bold {STYLES[verdict.verdict]}"
    out.print(Text.assemble("\n" if verdict.findings else "", result, f"  {_depth(verdict)}"))


def markdown(verdict: Verdict) -> str:
    """Render a verdict. The repository's text is inside code marks, where no link, mention or HTML takes effect."""
    parts = [f"## fleet-rlm: {verdict.verdict}", _depth(verdict)]
    space = MAX_MARKDOWN
    for position, finding in enumerate(verdict.findings):
        part = _finding(finding)
        if (space := space - len(part)) < 0:
            parts.append(f"{count(len(verdict.findings) - position, 'more finding')} did not fit. `--json` has all.")
            break
        parts.append(part)
    return "\n\n".join(parts)


def _finding(finding: Finding) -> str:
    heading = f"**{finding.severity}** ({finding.rule}): {span(finding.message)}"
    if quoted := _noted_lines(finding):
        return "\n".join([heading, "", *(f"- {span(line)}" for line in quoted)])
    body = "\n".join(filter(None, [finding.command and f"$ {finding.command}", finding.evidence]))
    return f"{heading}\n\n{folded('Evidence', body)}" if body else heading
