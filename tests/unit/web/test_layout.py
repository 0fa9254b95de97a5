"""What the pages draw: graphs, timelines, diffs, Markdown and claims."""

import html
import itertools
import re
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st
from support.repos import Repo

from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.text import clip
from fleet_rlm.domain.verdict import Finding, Verdict
from fleet_rlm.domain.views import Stint
from fleet_rlm.verification.claim_status import claim_statuses
from fleet_rlm.web import graph, markup, patches, timeline

PIECES = [
    "<b>",
    "</code>",
    '"',
    "`",
    "```py\n",
    "[a](",
    "javascript:x)",
    'http://h/"o)',
    "![",
    "\n",
    "\r",
    "|-:|",
    "# ",
    "&lt;",
    " ",
    "'''",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=15).map("".join)


def text_of(markup_):
    return html.unescape(re.sub(r"</?span[^>]*>", "", markup_))


@given(st.lists(st.lists(st.integers(0, 200), max_size=3), min_size=1, max_size=70))
def test_features_never_overlap_and_follow_what_they_need(choices):
    needs = {str(n): sorted({str(choice % n) for choice in chosen}) if n else [] for n, chosen in enumerate(choices)}
    drawn = graph.lay_out(needs)
    places, grid = drawn.places, drawn.grid
    for (x1, y1), (x2, y2) in itertools.combinations(places.values(), 2):
        assert abs(x1 - x2) >= grid.width or abs(y1 - y2) >= grid.height
    assert all(x + grid.width <= drawn.width and y + grid.height <= drawn.height for x, y in places.values())
    above = {}
    for id_ in needs:
        above[id_] = {ancestor for start, end, _ in drawn.edges if end == id_ for ancestor in (start, *above[start])}
        assert above[id_] >= set(needs[id_])
        assert all(places[need][0] < places[id_][0] or places[need][1] < places[id_][1] for need in needs[id_])


@given(st.lists(st.tuples(st.integers(0, 100_000), st.integers(0, 50_000)), max_size=30))
def test_a_row_has_one_attempt_at_a_time_and_no_row_is_needless(spans):
    def at(seconds):
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    stints = [Stint(feature="f", attempt=1, start=at(a), end=at(a + b), result="failed") for a, b in sorted(spans)]
    drawn = timeline.lay_out(stints)
    for first, second in itertools.combinations(drawn.bars, 2):
        assert first.row != second.row or first.stint.end <= second.stint.start
    busiest = max(
        (1 + sum(earlier.end > last.start for earlier in stints[:n]) for n, last in enumerate(stints)), default=0
    )
    assert drawn.rows == busiest and len(drawn.ticks) <= 8
    assert all(0 <= bar.left <= bar.left + bar.width <= 100.2 for bar in drawn.bars)


@given(TEXTS)
def test_markdown_makes_only_harmless_tags(text):
    harmless = r"p|a|em|strong|s|code|pre|span|[uo]l|li|br|hr|blockquote|table|thead|tbody|t[rhd]"
    for tag in re.findall(r"<([^>]*)>", markup.markdown(text) + markup.inline(text)):
        assert re.fullmatch(
            rf'/?({harmless})( (href="(?i:http)[^"]*"|(class|title|rel|target|tabindex|start)="[^"]*"))*( /)?', tag
        )


@given(TEXTS, st.sampled_from(["a.py", "a.html", "a.md", "console", "Makefile", "a.json", "*["]))
def test_colours_change_no_text(text, name):
    assert list(map(text_of, markup.lines(text, name))) == list(map(text_of, markup.lines(text, "")))


def test_a_patch_is_read_as_git_writes_it_wherever_it_is_cut(tmp_path):
    odd, lines = 'é "a" b/c.py', "".join(f"{n}\n" for n in range(20))
    repo = Repo(tmp_path / "r", {odd: "-- a/x\nkept\r\n", "old name": lines, "gone": "x"})
    repo.sh("git mv 'old name' 'new name'; rm gone")
    repo.commit({odd: "++ b/y\nkept\r\ndiff --git a b \u202e", "bin é": b"\0"})
    patch = repo.git("diff", "HEAD^", "HEAD")
    found = {file.path: file for file in patches.files(patch)[0]}
    assert {path: file.notes for path, file in found.items()} == {
        odd: (),
        "new name": ("renamed",),
        "gone": ("deleted",),
        "bin é": ("new", "binary"),
    }
    assert [(row.kind, row.old, row.new, text_of(row.text)) for row in found[odd].rows[1:5]] == [
        ("removed", 1, None, "-- a/x"),
        ("added", None, 1, "++ b/y"),
        ("same", 2, 2, "kept"),
        ("added", None, 3, "diff --git a b <U+202E>"),
    ]
    for end in range(len(patch)):
        assert len(patches.files(patch[:end])[0]) <= 4 and len(patches.files(clip(patch, end))[0]) <= 4


def test_a_large_patch_is_counted_whole_and_shown_in_part():
    added = f"diff --git a/f b/f\nold mode 100644\nnew mode 100755\n@@ -0,0 +1,9000 @@\n+{'x' * 3000}\n" + "+y\n" * 1999
    files, more = patches.files(added * (patches.MAX_FILES + 2))
    assert more == 2 and [len(file.rows) for file in files[:4]] == [1500, 1500, 1000, 0]
    first = files[0]
    assert (first.notes, first.added, first.left_out, first.rows[-1].new) == (("mode 100755",), 2000, 501, 1499)
    assert first.rows[1].text == "x" * 1999 + " […]"


def test_a_claim_is_confirmed_only_where_the_verifier_has_checked_it():
    runs = [{"command": command, "exitCode": code} for command, code in (("red", 1), ("t", 0), ("t ", 0), ("false", 0))]
    handoff = Handoff(
        salient_summary="Done.",
        verification={"commandsRun": runs, "interactiveChecks": ["Clicked."]},
        tests={"added": [{"file": "t.py", "cases": ["a"]}]},
    )

    def states(verdict):
        return " ".join(claim.state[:3] for claim in claim_statuses(handoff, verdict))

    lie = Finding(rule="claim-false", severity="reject", message="", command="false")
    early = Finding(rule="off-limits", severity="reject", message="")
    assert states(Verdict.of([lie]).replace(depth="test-by-test", tests_passed=1)) == "ref unc unc con ref con unc"
    assert states(Verdict.of([]).replace(depth="exit-code")) == "con unc unc con con unc unc"
    assert states(Verdict.of([early])) == "ref" + " unc" * 6
    assert states(None) == "unc" + " unc" * 6 and claim_statuses(handoff, Verdict.of([early]))[0].findings == (early,)
