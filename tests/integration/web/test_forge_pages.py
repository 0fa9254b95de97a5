"""From an issue to a pull request, in the browser. The replies are model-written."""

from urllib.parse import urlsplit

import pytest
from support.browser import site
from support.model import bash, submit
from support.repos import part

from fleet_rlm import Fleet


@pytest.mark.thorough
def test_an_issue_is_built_brought_up_to_date_and_published(model, github, visit, tmp_path):
    model.mind = lambda seen: submit() if seen.step else bash(part("a"))
    issue = github.issue_url(github.issue("Add a", "We need a.", "owner"))
    with site(tmp_path, fetch_hosts=[urlsplit(issue).netloc]) as api:
        (person := visit(api.port)).open()
        person.page.get_by_label("An issue", exact=True).check()
        person.press("Start the mission")
        person.sees("Give the URL of an issue")
        for label, text in {"The issue's URL": issue, "Repository": github.checkout.path.name}.items():
            person.type(label, text)
        person.type("Budget in tokens", "90000")
        person.looks_over("issue")
        person.press("Start the mission")
        person.sees("The work is on the branch")
        person.sees("of 90,000")
        assert "We need a." in model.seen[0].assignment

        moved = github.checkout.commit({"README.md": "Moved on."})
        github.push("main")
        person.follow("Report and diff")
        person.sees("main has moved on by 1 commit", "#behind")
        person.looks_over("behind")
        person.type("Catch up with", "nowhere")
        person.press("Catch up")
        person.sees("Name a branch or commit with “Catch up with”", "#sync")
        person.type("Catch up with", "")
        person.press("Catch up")
        person.sees("main has no commit that this branch lacks", "#level")
        person.press("Open a pull request")
        person.press("Yes")
        person.sees("Update the pull request")
        (mission,), (pull,) = Fleet().missions(), github.pulls()
        person.sees(mission.pull_request, "#pull-request")
        assert pull["base"] == "main" and github.checkout.git("rev-parse", f"{github.tip(mission.branch)}^") == moved
        person.looks_over("published")
        github.checkout.git("merge", "-q", mission.branch)
        person.page.reload()
        person.sees("It has been merged into main", "#branch")
