"""What a mission's pages say, and what a person can do there. The replies are model-written."""

import re
import subprocess

import pytest
from playwright.sync_api import expect
from support.model import KEY, Fail, bash, call, held, submit
from support.repos import part, unit_test
from support.waiting import until

from fleet_rlm import Fleet


def start(server, repo, *features, **more):
    body = {"id": "m", "repo_url": repo.path.name, "features": features} | more
    server.post("/api/v1/missions", json=body).raise_for_status()


def test_a_halt_shows_beside_a_question_and_the_mission_resumes_with_the_corrected_model(
    saved_model, server, person, repo
):
    model, gate = saved_model, held()
    model.refuse = lambda seen: Fail(401) if (seen.feature, seen.step, seen.model) == ("b", 1, "stand-in") else None
    start(server, repo, model.feature("a", call("ask_user", question="Which?")), model.feature("b", gate, held()))
    person.open("/missions/m")
    person.sees("a has a question")
    gate.hold.set()
    person.sees("refused the key", "#resume")
    person.sees("Check “API key” in Settings", "#resume")
    person.sees("Which?")
    server.post("/do/settings", json={"model": "openai/other"}).raise_for_status()
    person.open("/missions/m/features/b")
    person.follow("Resume it on its page")
    person.sees("Go on with openai/other")
    person.looks_over("halted")
    person.press("Resume")
    until(lambda: model.seen[-1].model == "other")
    assert model.seen[-1].headers["authorization"] == f"Bearer {KEY}"

    person.press("Cancel the mission")
    person.press("Yes")
    person.sees("Nothing has landed", "#branch")


def test_the_button_decides_a_review_and_a_failure_is_explained_by_its_test(model, server, person, repo):
    drops = model.feature("drops", bash(f"{part('a')}; rm test_base.py"), submit())
    breaks = model.feature("breaks", bash(unit_test("wrong", "False")), submit(), submit(successState="failure"))
    start(server, repo, drops, breaks, limits={"attempts": 1})
    person.open("/missions/m")
    person.sees("This is its last attempt")
    person.sees("sent back 1 time", "#feature-breaks")
    person.sees("test_wrong", "#feature-breaks .objection")
    person.looks_over("last-attempt")
    person.type("Reason to reject", "Accepted.")
    person.press("Reject")
    person.sees("let the feature fail?", "#confirm")
    person.press("Yes")
    person.sees("failed", "h1")
    person.sees("Rejected the change: Accepted.", "#decisions")
    assert repo.landed() == []

    model.mind = lambda _: submit(successState="failure")
    person.open("/missions/m/features/breaks")
    person.sees("test_wrong", "#retry")
    person.type("A note for the next worker", "Assert what is true.")
    person.press("Retry")
    person.sees("Assert what is true.", "#decisions")
    person.sees("2 attempts")
    person.sees("It did not land")
    person.looks_over("failed-feature")
    for name in ("breaks", "drops"):
        person.open(f"/missions/m/features/{name}")
        person.press(f"Skip {name}")
        person.press("Yes")
        person.sees("skipped", "h1")
    person.open("/missions/m")
    person.sees("completed", "h1")
    person.sees("Nothing has landed", "#branch")
    person.sees("Retry, with the note: Assert what is true.", "#feature-breaks")
    person.does_not_see("cancelled")
    person.follow("Report and diff")
    person.sees("drops was skipped")
    person.does_not_see("Download")


def test_the_result_follows_the_mission_and_offers_only_a_branch_that_can_be_taken(model, github, person):
    gate, page = held(part("a")), person.page

    def mind(seen):
        if seen.role == "tester":
            return call("submit", summary="Looked.", trials=[{"item": "a/1", "result": "untested", "observed": "No."}])
        if seen.role:
            return call("submit", summary="Read it.", faults=[])
        return submit() if seen.step else gate

    model.mind = mind
    feature = {"id": "a", "description": "Add a.", "expectedBehavior": ["a imports"]}
    with Fleet(review="on", input_price=1, output_price=1) as fleet:
        issue = github.issue_url(github.issue("Add a", "We need a.", "owner"))  # Its repository is then cloned.
        fleet.run([feature], issue=issue, id="m", max_cost=0.015, wait=False)
        person.open("/missions/m/result")
        person.sees("0 of 1 feature landed")
        gate.hold.set()
        person.sees("completed", "h1")
    person.does_not_see("<details>", "#report .prose")
    person.unfold("Evidence")
    person.sees("a/1: untested", "#report .prose details")
    with page.expect_download() as download:
        person.follow("Download as a git bundle")
    assert download.value.path().read_bytes().startswith(b"# v2 git bundle")
    subprocess.run(page.locator("#take code").last.inner_text(), shell=True, cwd=github.checkout.path, check=True)
    assert (github.checkout.path / "a.py").exists()
    person.looks_over("result-of-a-url")

    subprocess.run(["git", "-C", Fleet().mission("m").repo, "branch", "-qD", "fleet/m"], check=True)
    person.follow("Download as a git bundle")
    person.sees("Nothing is here")
    person.open("/missions/m/result")
    person.sees("brings it back", "#branch")
    person.does_not_see("Download")
    person.open("/missions/m")
    person.sees("has no branch fleet/m", "#branch")
    expect(page.locator("#tiles")).to_contain_text(re.compile(r"\$0\.00\d+ of \$0\.015\b"))


@pytest.mark.thorough
def test_a_mission_is_steered_amended_and_followed_up(model, server, person, repo):
    gate = held(part("a"))
    start(
        server, repo, model.feature("a", gate, submit()), model.feature("b", bash(part("b")), submit(), dependsOn=["a"])
    )
    for name, module in {"c": "c", "follow-up-1": "d"}.items():
        model.feature(name, bash(part(module)), submit())
    person.open("/missions/m")
    person.type("A message to every worker", "Use tabs.")
    person.press("Send")
    person.sees("All features · Message: Use tabs.", "#decisions")
    person.unfold("Add a feature")
    for label, text in {"Id": "b", "Description": "Build c.", "After": "b"}.items():
        person.type(label, text, "#add-feature")
    person.press("Add the feature")
    person.sees("already has b", "#add-feature")
    person.looks_over("amend")
    person.type("Id", "c", "#add-feature")
    person.press("Add the feature")
    person.sees("after b", "#feature-c")
    person.open("/missions/m/features/b")
    person.type("A message to its worker", "Keep b small.")
    person.press("Send")
    person.sees("Keep b small.", "#decisions")
    person.unfold("Reword it")
    person.type("Description", "Build b, reworded.")
    person.press("Save the feature")
    person.sees("Build b, reworded.", "#spec .prose")
    person.looks_over("reword")
    gate.hold.set()
    person.open("/missions/m/result")
    person.sees("completed", "h1")
    person.type("Ask for a follow-up", "Add d too.")
    person.press("Build it")
    person.sees("landed", "#feature-follow-up-1")
    assert repo.landed() == ["a", "b", "c", "follow-up-1"]
    assert "Use tabs." in model.asked("a")[-1].text and "Keep b small." not in model.asked("a")[-1].text
    assert all(text in model.asked("b")[-1].text for text in ("Keep b small.", "Build b, reworded."))


def test_a_features_row_has_its_title_and_counts_what_all_attempts_sent_back(model, server, person, repo):
    replies = bash(unit_test("wrong", "False")), submit(), submit(successState="failure")
    start(server, repo, model.feature("a", *replies, description="Add a\n\nIts details."), limits={"attempts": 2})
    person.open("/missions/m")
    person.sees("failed", "h1")
    person.sees("sent back 2 times in 2 attempts", "#feature-a")
    person.sees("Add a", "#feature-a")
    person.does_not_see("Its details.", "#feature-a")


def test_a_review_that_failed_is_retried_from_the_missions_page(model, person, repo):
    def mind(seen):
        if seen.role:
            return bash("true")
        return submit() if seen.step else bash(part("a"))

    model.mind = mind
    with Fleet(review="on") as fleet:
        fleet.run([{"id": "a", "description": "Add a."}], repo=repo.path, id="m", attempts=1)
    person.open("/missions/m")
    person.sees("retry or skip it", "#ending")
    person.looks_over("failed-review")
    person.press("Retry reviewer-1")
    person.sees("“Review” in Settings is off", "#review-reviewer-1")  # As it is for this server.
