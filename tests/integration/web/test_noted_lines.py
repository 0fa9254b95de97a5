"""Notes on single lines reach the reviewer, the report and the page. The replies are model-written."""

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from support.browser import MARKUP
from support.model import bash, call, submit
from support.repos import append, part, put, unit_test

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


@pytest.mark.thorough
def test_an_untested_line_and_a_surviving_mutant_are_shown_in_the_diff(model, person, repo):
    code = put("a.py", "def size(number):\n    if number > 5:\n        return 'large'\n    return 'small'")
    change = bash(f"{code} && " + unit_test("a", "__import__('a').size(0) == 'small'"))
    Fleet(mutants=6).run([model.feature("a", change, submit())], repo=repo.path, id="m")
    for path in ("features/a", "result"):
        person.open(f"/missions/m/{path}")
        person.sees("mutant", "#change .added:has-text('number > 5') + .at-line")
        person.sees("not-run", "#change .added:has-text('large') + .at-line")
