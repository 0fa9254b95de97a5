"""Where a finding is shown in a diff, and how a note's line is printed."""

from markdown_it import MarkdownIt
from rich.console import Console

from fleet_rlm.cli.display import verdicts
from fleet_rlm.domain.verdict import Finding, Verdict
from fleet_rlm.web import patches

LINE = "return a < b[bold] & '<i>`'"
PATCH = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,5 @@\n+x = 1\n+    {LINE}\n+y\n+z\n+{LINE}\n"


def note(line, evidence=LINE, path="a.py"):
    return Finding(rule="mutant-survived", severity="note", message="Look.", path=path, line=line, evidence=evidence)


def test_a_note_follows_its_quoted_line_and_is_not_put_on_another():
    exact, moved = note(2), note(7)
    findings = [exact, moved, note(1, "x = 2"), note(2, path="b.py")]
    assert patches.findings_by_line(patches.files(PATCH)[0][0], findings) == {2: [exact], 5: [moved]}


def test_the_terminal_and_markdown_quote_the_line_as_text():
    verdict, out = Verdict.of([note(2, f"{LINE}\ny")]), Console(record=True, width=100)
    verdicts.print_verdict(out, verdict)
    assert f"a.py:2: {LINE}" in (shown := out.export_text()) and "a.py:3: y" in shown
    page = MarkdownIt().render(verdicts.markdown(verdict))
    assert "<code>a.py:2: return a &lt; b[bold]" in page and "<i>" not in page
