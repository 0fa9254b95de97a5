"""Notes on single lines reach the reviewer, the report and the page. The replies are model-written."""

from markdown_it import MarkdownIt
from playwright.sync_api import expect
from support.browser import MARKUP
from support.model import bash, call, submit
from support.repos import append, part

from fleet_rlm import Fleet

LINE = f"OTHER = 2  # noqa {MARKUP}"


def test_a_note_is_shown_with_its_line_as_text(model, person, repo):
    def mind(seen):
        if seen.role == "tester":
            return call("submit", summary="Looked.", trials=[{"item": "a/1", "result": "untested", "observed": "No."}])
        if seen.role:
            return call("submit", summary="Read it.", faults=[])
        return submit() if seen.step else bash(" && ".join([part("a"), append("a.py", f"{LINE}\nLAST = 3")]))

    model.mind = mind
    Fleet(review="on").run([{"id": "a", "description": "Add a."}], repo=repo.path, id="m")

    prompt = next(seen.assignment for seen in model.seen if seen.role == "reviewer")
    assert "- a.py:2 (suppression-added)" in prompt and f"> OTHER = 2 # noqa {MARKUP}" in prompt
    report = MarkdownIt().render(Fleet().report("m")).partition("Lines to look at")[2]
    assert "<code>a.py:2</code> <code>OTHER = 2 # noqa &lt;img" in report and "<img" not in report
    person.open("/missions/m/features/a")
    expect(
        person.page.locator("#change .added:has-text('OTHER') ~ .at-line:has-text('turns a check off')")
    ).to_be_visible()
    expect(person.page.locator("#change .at-line ~ .added:has-text('LAST')")).to_be_visible()
    person.looks_over("noted-lines")
    person.open("/missions/m/result")
    person.sees("turns a check off", "#change .at-line")
