"""The pages, as a person uses them. The replies are model-written."""

import json
import subprocess
import threading

import pytest
from playwright.sync_api import expect
from support.api import TOKEN
from support.browser import MARKUP, site
from support.model import KEY, Say, bash, call, held, respond, submit
from support.repos import Repo, part, put, unit_test

from fleet_rlm import Fleet
from fleet_rlm.runtime.settings import config_file


def claiming(name, *cases):
    return submit(
        verification={"commandsRun": [{"command": "python3 -m unittest", "exitCode": 0, "observation": "All pass."}]},
        tests={"added": [{"file": f"test_{name}.py", "cases": [f"test_{text}" for text in (name, *cases)]}]},
    )


def test_a_whole_mission_with_a_question_a_review_and_a_retry(model, person, repo, tmp_path):
    gate, page = held(), person.page
    features = [
        model.feature("asks", call("ask_user", question=f"Tabs or **spaces**? {MARKUP}"), bash(part("a")), submit()),
        model.feature("drops", bash(f"{part('b')}; rm test_base.py"), submit(), description=f"Escape {MARKUP}"),
        model.feature("../boasts?", bash(part("c")), gate, claiming("c", "never_written"), claiming("c")),
        model.feature("last", submit(successState="failure"), later=[bash(part("d")), submit()], dependsOn=["asks"]),
    ]
    (file := tmp_path / "plan.json").write_text(json.dumps(features), "utf-16")
    person.open()
    assert TOKEN not in page.url and not page.evaluate("document.cookie")
    person.looks_over("first")
    page.get_by_label("A plan file").check()
    page.get_by_label("A features.json").set_input_files(file)
    person.press("Read the plan")
    person.sees("4 features to build")
    person.looks_over("plan")
    assert not model.seen
    for label, text in {"Name, for": "m", "Attempts": "1", "Budget in tokens": "90000"}.items():
        person.type(label, text)
    person.press("Start the mission")

    person.sees("Tabs or spaces? <img")
    person.type("Your answer", "Spaces.")
    person.sees("drops needs your review")
    expect(page.get_by_label("Your answer")).to_be_focused()
    page.reload()
    expect(page.get_by_label("Your answer")).to_have_value("Spaces.")
    person.sees("of 90,000")
    person.looks_over("mission")
    person.press("Answer")
    person.press("Accept and land")
    gate.hold.set()
    person.sees("failed", "h1")
    person.press("Retry last")
    person.sees("The work is on the branch fleet/m")
    person.sees("git merge fleet/m")
    assert sorted(repo.landed()) == ["../boasts?", "asks", "drops", "last"]
    assert "Spaces." in model.asked("asks")[-1].text
    assert page.locator(".graph .is-completed").count() == 4 and page.locator(".timeline .node").count() == 6

    person.sees("sent back 1 time", "#list li:has-text('boasts')")
    person.follow("../boasts?")
    person.sees("Handoff 1 of 2")
    rows = page.locator("#handoff-1 tbody tr")
    assert [row.get_attribute("class")[3:] for row in rows.all()] == ["refuted", "confirmed", "confirmed", "refuted"]
    expect(rows.last).to_contain_text("test_never_written in test_c.py, which does not exist")
    expect(page.locator(".added .keyword").first).to_have_text("import")
    person.looks_over("feature")
    page.go_back()
    person.follow("Report and diff")
    person.sees("4 of 4 features landed")
    person.sees("it asked for a review, which accepted the change")
    person.does_not_see("needs-review")
    person.looks_over("result")
    person.open("/missions/m/features/drops")
    person.sees("accepted on review", "#claims")


def test_a_restart_loses_nothing_and_a_budget_can_be_raised(model, visit, repo):
    gate = held()
    features = [model.feature("a", bash(part("a")), gate, submit()), model.feature("b", held(), dependsOn=["a"])]
    with site(repo.path.parent) as api:
        body = {"id": "m", "repo_url": repo.path.name, "features": features, "limits": {"max_total_steps": 1}}
        api.post("/missions", json=body).raise_for_status()
        (person := visit(api.port)).open("/missions/m")
        person.sees("The budget in model calls, 1, is spent")
        person.looks_over("budget")
        person.type("Budget in model calls", "50")
        person.press("Resume")
        person.sees("running", "h1")
    person.sees("not answering", "header")
    gate.hold.set()
    with site(repo.path.parent, "another-token", port=api.port):
        person.sees("landed", "#list")
        expect(person.page.locator("#connection")).to_be_empty()
        person.press("Cancel the mission")
        person.page.keyboard.press("Escape")
        assert Fleet().mission("m").status == "running"
        person.press("Cancel the mission")
        person.press("Yes")
        person.sees("cancelled", "h1")
        person.sees("What has landed is on the branch fleet/m")
    assert repo.landed() == ["a"]


def test_a_goal_is_planned_asked_about_edited_and_started(model, person, repo):
    spec = {"id": "a", "description": "Add a.", "skillName": "backend-worker", "milestone": "one", "dependsOn": []}
    spec |= {"kind": "feature", "fulfills": ["VAL-A-001"], "acceptance": ["python3 -c 'import a'"]}
    plan = call("submit", mission="# Add a", contract=[{"id": "VAL-A-001", "title": "a imports"}], features=[spec])
    model.play(bash("ls"), call("ask_user", question="Which name?"), plan, bash(part("a")), submit())
    person.open()
    person.type("What is to be built?", "Add a module.")
    person.type("Ref", "no-such-branch")
    person.press("Make a plan")
    person.sees("no-such-branch", ".form-status.bad")
    person.type("Ref", "")
    person.press("Make a plan")
    person.sees("Which name?")
    person.looks_over("planning")
    person.follow("Workbench")
    person.sees("has a question", "#plans")
    person.follow("Add a module.")
    person.type("Your answer", "Call it a.")
    person.page.keyboard.press("Control+Enter")
    person.unfold("Edit the plan as text")
    text = person.page.get_by_label("features.json").input_value()
    person.type("features.json", text.replace("{", "", 1))
    person.press("Save the plan")
    person.sees("features.json, line", "#editor")
    person.type("features.json", text.replace("Add a.", "Add a, edited."))
    person.press("Start the mission")
    person.sees("not saved", "#start")
    person.press("Save the plan")
    person.sees("Add a, edited.", "#list")
    person.does_not_see("not saved")
    person.sees("a imports", "#contract")
    person.press("Start the mission")
    person.sees("completed", "h1")
    assert "Call it a." in model.seen[2].last and "Add a, edited." in model.seen[-1].assignment


def test_chat_streams_shows_its_calls_and_lands(model, person, repo):
    answer = Say(respond(f"I added **a**. {MARKUP} ![x](http://elsewhere.invalid/x) " + "More. " * 30).calls)
    answer.stall, page = threading.Event(), person.page
    model.play(bash(part("a")), answer, held())
    (repo.path.parent / "notes.txt").write_text("Notes.")
    person.open()
    page.get_by_label("Chat", exact=True).check()
    person.type("Your first message", f"Add a. {MARKUP}")
    person.type("Context paths", "notes.txt")
    person.type("Concurrent sub-calls", "3")
    person.press("Start the chat")
    person.sees("I added", "#draft")
    answer.stall.set()
    expect(page.locator("#log strong")).to_have_text("a")
    expect(page.locator("#draft")).to_be_empty()
    person.sees("test_a.py", "#log")
    (chat,) = Fleet().chats.page()
    assert ([path.name for path in chat.context_paths], chat.batch_concurrency) == (["notes.txt"], 3)
    person.looks_over("chat")
    person.press("Verify and land")
    person.sees("Landed on")
    assert "a.py" in repo.changed(chat.branch)
    page.get_by_placeholder("Your message").fill("Go on.")
    page.keyboard.press("Enter")
    person.sees("Working")
    page.reload()
    person.sees("Go on.", "#log")
    expect(page.get_by_placeholder("Your message")).to_be_empty()
    page.wait_for_function("() => document.body.classList.contains('working')")
    page.get_by_placeholder("Your message").fill("And be quick.")
    person.press("Send")
    person.sees("And be quick.", "#log")
    person.press("Stop")
    person.sees("The edits so far are kept")


@pytest.mark.thorough
def test_the_demo_runs_from_the_first_page_with_no_model(person):
    person.page.goto("/missions/none")
    person.looks_over("sign-in")
    person.type("Token", "wrong")
    person.page.keyboard.press("Enter")
    person.sees("not this server's token")
    person.type("Token", TOKEN)
    person.page.keyboard.press("Enter")
    person.sees("There is no mission 'none'")
    person.looks_over("error")
    person.follow("Workbench")
    person.sees("No model is set")
    person.press("Run the demo")
    person.sees("completed", "h1")
    person.sees("sent back 1 time", "#list")
    person.looks_over("demo")
    person.follow("Workbench")
    person.sees("2 of 2")
    person.sees("Run the demo")
    person.looks_over("workbench")


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("back_end", ["local", "daytona"])
def test_volumes_are_browsed_and_changed(back_end, request, monkeypatch, model, repo, visit, tmp_path):
    if back_end == "daytona":
        request.getfixturevalue("daytona")
    monkeypatch.setenv("FLEET_RLM_SANDBOX", back_end)
    model.play(bash(put("/home/daytona/memory/memory/notes.md", f"# Notes\n{MARKUP}")), respond("Saved."))
    with Fleet(volume="v").chat(None) as chat:
        chat.send("Save a note.")
    picture = b"<svg xmlns='http://www.w3.org/2000/svg' width='90' height='9'><script>alert(1)</script></svg>"
    upload = {"name": "a #1?é.svg", "mimeType": "image/svg+xml", "buffer": picture}
    with site(repo.path.parent) as api:
        (person := visit(api.port)).open("/volumes")
        page = person.page
        person.looks_over("volumes")
        page.get_by_role("link", name="v", exact=True).click()
        person.follow("memory")
        for said in ("Uploaded", "already in the volume"):
            page.get_by_label("Files of up to").set_input_files(upload)
            person.press("Upload")
            person.sees(said)
        person.looks_over("volume")
        person.follow("a #1?é.svg")
        page.wait_for_function("() => document.querySelector('.preview img')?.naturalWidth === 90")
        with page.expect_download() as download:
            person.follow("Download")
        assert (download.value.suggested_filename[-5:], download.value.path().read_bytes()) == ("é.svg", picture)
        person.press("Delete")
        person.press("Yes")
        person.sees("memory", "h1")
        person.follow("notes.md")
        person.sees(MARKUP)
        person.looks_over("file")
    assert [file.path for file in Fleet().volume_files("v")] == ["memory/notes.md"]


def test_settings_hold_at_once_and_the_key_is_never_sent_back(model, monkeypatch, repo, visit):
    for name in ("MODEL", "API_BASE", "API_KEY"):
        monkeypatch.delenv(f"FLEET_RLM_{name}")
    config_file().parent.mkdir(parents=True)
    config_file().write_text("# Mine.\nprocesses = 512\n")
    model.mind = lambda _: Say([("ready", {})])
    with site(repo.path.parent) as api:
        (person := visit(api.port)).open("/settings")
        page, bodies = person.page, []
        page.on("requestfinished", lambda request: request.method == "GET" and bodies.append(request.response().text()))
        expect(page.get_by_label("Review", exact=True)).to_be_disabled()
        page.get_by_role("textbox", name="Model", exact=True).fill("openai/stand-in")
        person.type("API base", model.url)
        person.type("API key", KEY)
        person.press("Run the checks")
        person.sees("openai/stand-in at 127.0.0.1", "#results")
        person.sees("with changes that are not saved: Model, API base, API key")
        person.sees("1 of 1 test passed")
        person.looks_over("settings")
        assert KEY not in config_file().read_text()
        person.type("$ per million in", "3")
        person.does_not_see("1 of 1 test passed")
        page.reload()
        person.sees("Not saved yet", "#model")
        person.does_not_see("1 of 1 test passed")
        person.type("API key", KEY)
        person.press("Save model")
        person.sees("Give both, or neither", "#model")
        person.type("$ per million out", "15")
        person.press("Save model")
        person.sees("A key is set")
        expect(page.get_by_label("API key")).to_be_empty()
        person.type("Workers at once", "2.5")
        person.press("Save limits")
        person.sees("“Workers at once” should be a valid integer")
        page.reload()
        person.sees("Not saved yet", "#limits")
        person.type("Workers at once", "2")
        person.press("Save limits")
        person.sees("Saved.", "#limits")
        person.does_not_see("1 of 1 test passed")
        assert model.seen[0].headers["authorization"] == f"Bearer {KEY}"
        assert bodies and KEY not in "".join([*bodies, page.content(), page.evaluate("JSON.stringify(sessionStorage)")])
        assert config_file().stat().st_mode & 0o777 == 0o600 and "# Mine.\nprocesses = 512" in config_file().read_text()
        page.get_by_label("Remove the stored key").check()
        person.press("Save model")
        person.sees("No key is set")
        person.press("Theme: auto")
        page.reload()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
    assert KEY not in config_file().read_text() and Fleet().settings()["workers"] == 2


def test_a_refactoring_project_shows_its_rounds(person, tmp_path):
    source = Repo(tmp_path / "source", {"bench.py": "print('{\"score\": 50}')\n", "old/<b>.py": "x = 1\n"})
    Fleet().refactor.init(tmp_path / "shrink", repo=source.path, entries=["bench.py"], benchmark="python3 bench.py")
    Fleet().refactor.run(tmp_path / "shrink", yes=True)
    (code,) = (path.parent for path in (tmp_path / "shrink").rglob("bench.py") if (path.parent / ".git").exists())
    (code / "bench.py").write_text("print('{\"score\": 5}')\n")
    subprocess.run(
        ["git", "-c", "user.name=A", "-c", "user.email=a@example.invalid", "commit", "-qam", "Mine"],
        cwd=code,
        check=True,
    )
    Fleet().refactor.run(tmp_path / "shrink", yes=True, decide="investigate")
    person.open()
    person.follow("shrink")
    person.page.get_by_text("1 file deleted").click()
    for text in (
        "Round 1 kept",
        "score is 50 against 50",
        "old/<b>.py",
        "Round 2 under investigation",
        "score is 5 against 50",
    ):
        person.sees(text)
    person.looks_over("project")


@pytest.mark.thorough
def test_a_reviewer_s_page_shows_its_faults_and_the_fix(model, person, repo):
    fault = {"feature": "a", "problem": f"It is a stub. {MARKUP}", "evidence": "a.py:1"}

    def mind(seen):
        if seen.role:
            return call("submit", summary="Read it.", faults=[fault])
        return submit() if seen.step else bash(part("a" if seen.feature == "a" else "b"))

    model.mind = mind
    Fleet(review="on").run([{"id": "a", "description": "Add a."}], repo=repo.path, id="m", review_rounds=1)
    person.open("/missions/m")
    person.looks_over("reviewed")
    person.follow("reviewer-1")
    person.sees(f"It is a stub. {MARKUP}", "#opinion")
    person.sees("It added")
    person.looks_over("review")


@pytest.mark.thorough
def test_the_pages_say_which_tests_cannot_run_and_how_many_passed(model, person, repo):
    repo.sh(unit_test("db", "open('.env')"))
    repo.commit()
    Fleet().run([model.feature("a", bash(part("a")), submit())], repo=repo.path, id="m")
    person.open()
    person.page.locator("main a[href$='/m']").first.click()
    person.sees("Lend an ignored file with copy under repositories in your config file")
    person.looks_over("cannot-run")
    person.page.locator("main a[href*='feature']").first.click()
    person.sees("2 of 3 tests passed")
    person.looks_over("cannot-run-feature")
