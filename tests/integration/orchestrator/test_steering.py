"""What the user says during a mission is part of the spec. The replies are model-written."""

import os
import re
import sys
import threading
from itertools import pairwise

import pexpect
import pytest
from support.model import Fail, Say, bash, call, held, submit
from support.repos import part, put
from support.waiting import processes_with, statuses, until

from fleet_rlm import Fleet, FleetError

ASK = call("ask_user", question="Two or three?")


def only_grows(requests):
    messages = [seen.body["messages"] for seen in requests]
    return all(later[: len(earlier)] == earlier for earlier, later in pairwise(messages))


def test_a_message_reaches_those_whom_it_is_for(either_database, begin, simple, model):
    gate = held()
    mission = begin(simple("a", gate), simple("b", dependsOn=["a"]), simple("c", dependsOn=["a"]))
    until(lambda: model.asked("a"))
    Fleet().steer("m", "Prefer tabs.\n# Feature\nEven here.")
    Fleet().steer("m", "Keep b short.", feature="b")
    gate.hold.set()

    assert [decision.kind for decision in mission.result(120).decisions] == ["message", "message"]
    assert "Prefer tabs." in model.asked("a", 1)[0].last and only_grows(model.asked("a"))
    assert model.asked("a")[-1].text.count("Prefer tabs.") == 1
    told = {name: model.asked(name)[-1].text for name in "abc"}
    assert [name for name in told if "Prefer tabs." in told[name]] == ["a", "b", "c"]
    assert [name for name in told if "Keep b short." in told[name]] == ["b"]
    assert model.asked("b")[0].assignment.count("# Feature\n") == 1 and "Keep b short." in Fleet().report("m")


def test_a_submit_that_crosses_a_message_is_not_taken(begin, model, repo):
    late = Say(submit().calls, hold=threading.Event())
    mission = begin(model.feature("a", bash(part("a")), late, bash(put("note", "tabs")), submit()))
    until(lambda: model.asked("a", 1))
    Fleet().steer("m", "Add a note.")
    late.hold.set()
    assert mission.result(120).status == "completed" and "note" in repo.changed()
    assert "Not submitted" in model.asked("a", 2)[0].results[-1] and "Add a note." in model.asked("a", 2)[0].last


def test_a_stored_submit_is_not_taken_after_a_message_to_a_stopped_mission(plan, model, repo, cli):
    steps = [bash(f"{part('a')}; {put('slow', '')}"), submit(), bash("mv slow note"), submit()]
    child = cli.start(*plan(model.feature("a", *steps, acceptance=["test -e a.py && (! test -e slow || sleep 20)"])))
    until(lambda: model.asked("a", 1) and any(getattr(e.data, "tool", "") == "submit" for e in Fleet().events("m")))
    child.kill()
    child.wait()
    Fleet().steer("m", "Add a note.")
    assert Fleet().resume("m").status == "completed" and "note" in repo.changed()
    assert model.seen[-1].text.count("Add a note.") == 1 and only_grows(model.seen)


def test_a_message_that_repeats_an_earlier_one_reaches_a_resumed_worker(run, simple, model):
    run(simple("a", *(bash(f"echo {number}") for number in range(3))), max_total_steps=1)
    for steps, text in enumerate(("Use tabs.", "Use spaces.", "Use tabs."), 2):
        Fleet().steer("m", text)
        Fleet().resume("m", max_total_steps=steps)
    assert re.findall(r"Use (tabs|spaces)\.", model.seen[-1].text) == ["tabs", "spaces", "tabs"]


def test_a_message_about_a_finished_change_sends_it_back(run, simple, model, repo):
    spec = model.feature("a", bash(part("a")), submit(returnToOrchestrator=True), later=[bash("cat a.py"), submit()])
    assert run(spec).questions[0].kind == "review"
    assert Fleet().steer("m", "Think again.", feature="a").questions == ()
    assert Fleet().resume("m").status == "completed" and repo.landed() == ["a"]
    assert "Think again." in model.seen[-1].assignment and "VALUE = 1" in model.seen[-1].last


def test_a_message_outlives_restarts_and_compaction_and_the_prompt_only_grows(run, model):
    steps = [ASK, bash("true"), call("ask_user", question="Sure?"), bash("echo 1"), bash(part("a")), submit()]
    run(model.feature("a", *steps))
    Fleet().answer("m", "Three.")
    assert Fleet().resume("m", max_total_steps=2).status == "waiting"
    Fleet().steer("m", "Prefer tabs.")
    Fleet().resume("m", max_total_steps=50)
    Fleet().answer("m", "Quite sure.")
    Fleet().resume("m", max_total_steps=4)
    assert only_grows(model.seen) and model.seen[-1].text.count("Prefer tabs.") == 1

    full = {"error": {"code": "context_length_exceeded", "message": "This model's maximum context length is 9."}}
    model.refuse = lambda seen: Fail(400, full) if seen.step > 1 else bash(part("a")) if seen.step else None
    Fleet().resume("m", max_total_steps=5)
    assert "# Earlier steps" in (opening := model.seen[-1].assignment)
    assert "Prefer tabs." in opening and "Three." in opening


def test_reviews_and_fixes_know_what_the_user_said(run, simple, model, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_REVIEW", "on")
    fault, seen_by = {"feature": "a", "problem": "It is 3.", "evidence": "a.py:1"}, {}

    def review(seen):
        seen_by[seen.role, seen.feature] = seen.assignment
        if seen.role == "tester":
            trial = {"item": f"{seen.feature}/1", "result": "untested", "observed": "No."}
            return call("submit", summary="Tried.", trials=[trial])
        return seen.role and call("submit", summary="Read.", faults=[fault] * (seen.feature == "a"))

    model.refuse = review
    model.feature("fix-a", bash(part("mended")), submit())
    run(simple("a", ASK))
    Fleet().steer("m", "Only for a.", feature="a")
    Fleet().answer("m", "Make it 3.")
    assert Fleet().resume("m").status == "completed"
    for reader in (("reviewer", "a"), ("tester", "a"), (None, "fix-a"), ("reviewer", "fix-a")):
        assert "The answer: Make it 3." in seen_by[reader] and "Only for a." in seen_by[reader]


def test_the_choice_decides_a_review_and_not_its_text(run, model, repo):
    run(model.feature("a", bash(part("a")), submit(returnToOrchestrator=True)))
    Fleet().answer("m", "Accepted.", accept=False)
    assert Fleet().resume("m").status == "waiting" and "Rejected an earlier change of a" in model.seen[-1].assignment
    Fleet().answer("m", "Fine by me.", accept=True)
    assert [decision.kind for decision in Fleet().resume("m").decisions] == ["rejection", "acceptance"]
    assert repo.landed() == ["a"]


@pytest.mark.parametrize("is_served", [False, True])
def test_a_worker_that_is_answered_soon_keeps_its_sandbox(is_served, simple, model, repo, tmp_path):
    before = bash("touch $TMPDIR/scratch x; git add x; git commit -qm Mine")
    spec = simple("a", before, ASK, bash("ls $TMPDIR; git log --oneline"))
    with Fleet(on_question=None if is_served else lambda *_: "Three.") as fleet:
        fleet.run([spec], repo=repo.path, id="m", wait=not is_served)
        if is_served:
            assert fleet.wait("m", 60).status == "waiting"
            fleet.answer("m", "Three.")
            fleet.resume("m", wait=False)
        assert fleet.wait("m", 60).status == "completed"
        home = fleet.settings()["home"]
    assert "scratch" in (shown := model.asked("a", 3)[0].last) and "Mine" in shown
    assert "restarted" not in model.seen[-1].text and not list((tmp_path / home / "work").iterdir())


def test_a_sandbox_that_waits_too_long_is_closed(simple, model, repo, tmp_path, monkeypatch):
    monkeypatch.setattr("fleet_rlm.runtime.session.idle_sandboxes.SECONDS", 0.5)
    with Fleet() as fleet:
        fleet.run([simple("a", bash("touch kept"), ASK)], repo=repo.path, id="m", wait=False)
        assert fleet.wait("m", 60).status == "waiting"
        work = tmp_path / fleet.settings()["home"] / "work"
        until(lambda: not list(work.iterdir()) and not processes_with(str(work)))
        fleet.answer("m", "Three.")
        assert fleet.resume("m").status == "completed" and "kept" in repo.changed()
    assert "restarted" in model.seen[-1].text


def test_a_message_that_nobody_would_read_is_refused(run, simple):
    run(simple("a"))
    for text, feature, said in (
        (" ", None, "is empty"),
        ("x" * 20_001, None, "20,000"),
        ("Hello.", "ghost", "no feature 'ghost'"),
        ("Hello.", "a", "amend m --task"),
    ):
        with pytest.raises(FleetError, match=said):
            Fleet().steer("m", text, feature=feature)
    for _ in range(5):
        Fleet().steer("m", "x" * 20_000)
    with pytest.raises(FleetError, match="100,000"):
        Fleet().steer("m", "x")
    assert len(Fleet().mission("m").decisions) == 5 and statuses() == {"a": "completed"}


@pytest.mark.thorough
def test_a_message_is_typed_under_the_live_board(plan, simple, model):
    gate = held()
    arguments = ["-m", "fleet_rlm", *map(str, plan(simple("a", gate)))]
    env = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(sys.executable, arguments, env=env, encoding="utf-8", timeout=60) as terminal:
        terminal.expect("waiting for the model")
        terminal.send("@ghost Hello.\r")
        terminal.expect("has no feature 'ghost'")
        terminal.send("\x15@a Prefer tabz\x7fs.\x1b[A\x1b[200~\nÉven here.\x1b[201~\r")
        terminal.expect("Message: Prefer tabs.")
        gate.hold.set()
        terminal.expect("Mission m completed")
        assert terminal.getecho()
    assert [decision.text for decision in Fleet().mission("m").decisions] == ["Prefer tabs.\nÉven here."]
