"""Questions, reviews, retries, skips and cancels."""

import os
import sys

import pexpect
import pytest
from support.model import Say, bash, call, held, submit
from support.repos import part
from support.waiting import processes_with, statuses, until

from fleet_rlm import Fleet, FleetError

ASK = call("ask_user", question="Tabs or spaces?")
GIVE_UP = submit(successState="failure")


@pytest.mark.thorough(after=1)
def test_an_answer_goes_to_the_worker_that_asked_with_its_files(either_database, run, simple, model, repo):
    mission = run(
        simple("a", bash("echo 1 >> n"), Say([*bash("echo 2 >> n").calls, *ASK.calls])), simple("b"), workers=1
    )
    assert (mission.status, repo.landed()) == ("waiting", ["b"])
    assert [(question.feature, question.kind, question.text) for question in mission.questions] == [
        ("a", "question", "Tabs or spaces?")
    ]
    assert not Fleet().answer("m", "Spaces; \0 'é'").questions
    assert Fleet().resume("m").features[0].attempts == 1 and repo.git("show", "fleet/m:n") == "1\n2"
    assert [request.step for request in model.asked("a")] == [0, 1, 2, 3] and "Spaces;" in model.asked("a", 2)[
        0
    ].results[-1]


def test_a_running_mission_takes_an_answer_at_once(begin, simple, repo):
    gate = held()
    mission = begin(simple("a", ASK), simple("b", ASK), simple("slow", gate))
    until(lambda: list(statuses().values()).count("waiting") == 2)
    for text, which, said in [("x", None, "2 questions are open"), ("x", "9", "No question '9'"), (" ", "a", "empty")]:
        with pytest.raises(FleetError, match=said):
            Fleet().answer("m", text, question=which)
    Fleet().answer("m", "Tabs", question="b")
    until(lambda: repo.landed() == ["b"])
    gate.hold.set()
    assert [question.feature for question in mission.result(120).questions] == ["a"]


def test_a_decision_goes_to_a_fresh_worker_with_the_files(run, model, repo):
    stop = submit(successState="failure", returnToOrchestrator=True, whatWasLeftUndone="Which rounding?")
    question = run(model.feature("a", bash(part("a")), stop, later=[submit()]), attempts=1).questions[0]
    assert question.kind == "decision" and "Which rounding?" in question.text
    Fleet().answer("m", "Half to even.")
    assert Fleet().resume("m").status == "completed" and "a.py" in repo.changed()
    assert "Half to even." in model.seen[-1].assignment


def test_a_review_shows_the_diff_and_lands_without_a_model(run, model, repo, monkeypatch):
    question = run(model.feature("a", bash(f"{part('a')}; rm test_base.py"), submit())).questions[0]
    assert "-    def test_base" in question.diff and [finding.rule for finding in question.findings] == [
        "test-vanished"
    ]
    assert (Fleet().resume("m").status, repo.landed()) == ("waiting", [])
    with pytest.raises(FleetError, match="would reject"):
        Fleet().answer("m", "Yes")
    Fleet().answer("m", "Accept.")
    monkeypatch.setenv("FLEET_RLM_API_BASE", "no URL")
    assert Fleet().resume("m").status == "completed"
    with pytest.raises(FleetError, match="no open question"):
        Fleet().answer("m", "accept")


def test_a_rejected_change_goes_back_with_the_reason(run, model, repo):
    mend = bash("git checkout HEAD test_base.py"), submit()
    run(model.feature("a", bash(f"{part('a')}; rm test_base.py"), submit(), later=mend))
    Fleet().answer("m", "Keep that test.")
    assert Fleet().resume("m").status == "completed" and repo.changed() == ["a.py", "test_a.py"]
    assert "Keep that test." in model.seen[-1].assignment


def test_a_retry_gives_the_note_and_unblocks_the_dependants(run, simple, model, repo):
    flaky = model.feature("a", GIVE_UP, later=[bash(part("a")), submit()])
    assert run(flaky, simple("b", dependsOn=["a"]), attempts=1).status == Fleet().resume("m").status == "failed"
    for name, said in [("b", "only a failed feature"), ("c", "no feature 'c'")]:
        with pytest.raises(FleetError, match=said):
            Fleet().retry("m", name)
    assert [state.status for state in Fleet().retry("m", "a", note="Look in docs/.").features] == ["pending"] * 2
    assert Fleet().resume("m").status == "completed" and "Look in docs/." in model.asked("a")[-1].assignment


def test_a_skip_frees_the_dependants_but_keeps_the_plans_order(run, simple, model, repo):
    bad = [model.feature(name, GIVE_UP) for name in ("bad", "worse")]
    run(
        *bad,
        simple("b", dependsOn=["bad"]),
        simple("c", dependsOn=["b"]),
        simple("d", dependsOn=["bad", "worse"]),
        attempts=1,
    )
    with pytest.raises(FleetError, match="bad did not land"):
        Fleet().skip("m", "b")
    assert Fleet().skip("m", "bad").features[4].reason == "worse did not land."
    Fleet().skip("m", "b")
    assert (Fleet().resume("m").status, repo.landed()) == ("failed", ["c"])
    Fleet().skip("m", "worse")
    assert (Fleet().resume("m").status, repo.landed()) == ("completed", ["c", "d"])
    with pytest.raises(FleetError, match="has landed"):
        Fleet().skip("m", "c")


def test_a_cancel_ends_the_commands_and_keeps_the_files(either_database, begin, simple, repo, token):
    mission = begin(simple("a", bash("touch draft"), bash(f"sleep 600; : {token}", timeout=600)), simple("b", ASK))
    until(lambda: processes_with(token) and statuses()["b"] == "waiting")
    cancelled = Fleet().cancel("m")
    assert mission.result(60).status == Fleet().resume("m").status == "cancelled" and not cancelled.questions
    assert repo.changed(cancelled.features[0].unlanded) == ["draft"] and not processes_with(token)


@pytest.mark.parametrize("how", ["cancel", "skip"])
@pytest.mark.thorough(after=1)
def test_nothing_lands_that_was_cancelled_or_skipped_during_its_merge(begin, model, repo, tmp_path, how):
    wait = f"if [ -e a.py -a -e b.py ]; then touch {tmp_path}/in; until [ -e {tmp_path}/go ]; do sleep .05; done; fi"
    repo.commit({".factory/services.yaml": f"commands:\n  test: python3 -m unittest\n  lint: '{wait}'\n"})
    gate = held()
    mission = begin(
        *(model.feature(name, gate, bash(part(name)), submit()) for name in "ab"), settings={"sandbox": "none"}
    )
    until(lambda: len(model.seen) == 2)
    gate.hold.set()
    until((tmp_path / "in").exists)
    (first,) = repo.landed()
    Fleet().cancel("m") if how == "cancel" else Fleet().skip("m", "b" if first == "a" else "a")
    (tmp_path / "go").touch()
    assert mission.result(60).status == ("cancelled" if how == "cancel" else "completed") and repo.landed() == [first]


@pytest.mark.thorough
def test_in_a_terminal_questions_come_inline_above_the_board(plan, simple, model, repo):
    gate = held()
    features = simple("a", gate, ASK), simple("b", call("ask_user", question="Later?"), dependsOn=["a"])
    arguments = ["-m", "fleet_rlm", *map(str, plan(*features))]
    env = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(sys.executable, arguments, env=env, encoding="utf-8", timeout=60) as terminal:
        terminal.expect("(?s)waiting for the model.*1 working.*1 to do")
        gate.hold.set()
        for heading, typed in (("Question 1: a asks", "Spaces,\ncafé"), ("Question 2: b asks", "\n")):
            terminal.expect(f"(?s){heading}.*Enter alone.*> ")  # What is typed before the prompt is dropped.
            terminal.send(typed)
        terminal.expect("fleet-rlm answer m")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 3
    assert repo.landed() == ["a"] and "Spaces,\ncafé" in model.asked("a", 2)[0].results


def test_the_same_question_later_is_asked_again(run, simple):
    run(simple("a", ASK, ASK))
    Fleet().answer("m", "Ask me again.")
    assert [question.id for question in Fleet().resume("m").questions] == ["2"]


def test_work_that_is_cancelled_from_another_machine_is_kept_by_the_next_resume(run, simple, repo, tmp_path):
    run(simple("a", bash("touch draft"), ASK))
    repo.path.rename(tmp_path / "away")
    assert Fleet().cancel("m").features[0].unlanded is None
    (tmp_path / "away").rename(repo.path)
    assert repo.changed(Fleet().resume("m").features[0].unlanded) == ["draft"]


@pytest.mark.parametrize(("declared", "calls"), [("test_base", 2), ("test_other", 3)])
def test_a_declared_change_to_a_test_goes_to_a_person_without_a_further_step(declared, calls, run, model):
    handoff = submit(tests={"changedOnPurpose": [declared]})
    mission = run(model.feature("a", bash(f"{part('a')}; rm test_base.py"), handoff))
    assert ([question.kind for question in mission.questions], len(model.seen)) == (["review"], calls)
    offered = {tool["function"]["name"] for tool in model.seen[0].body["tools"]}
    assert not offered & {"restart_services", "skill_file"} and "You are an Agent" not in model.seen[0].text
