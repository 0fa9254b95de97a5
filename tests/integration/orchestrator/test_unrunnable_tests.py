"""What a mission does about tests that cannot run, and about hooks that rewrite a change."""

import json

import pytest
from support.model import bash, held, submit
from support.repos import append, part, unit_test
from support.waiting import until

from fleet_rlm import Fleet


@pytest.fixture
def unrunnable_test(repo):
    repo.sh(unit_test("db", "open('.env')"))
    repo.commit()


def notes():
    return [event.data.text for event in Fleet().events("m") if event.data.kind == "note"]


def test_the_user_is_told_at_the_start_before_any_handoff(begin, model, unrunnable_test):
    step = held(part("a"))
    running = begin(model.feature("a", step, submit()))
    until(lambda: model.seen and any("'.env'" in note for note in notes()))
    step.hold.set()
    assert running.result(120).status == "waiting"


def test_one_accept_covers_waiting_and_later_changes_and_no_worker_is_sent_back(
    run, simple, model, repo, unrunnable_test
):
    mission = run(simple("a", dependsOn=[]), simple("b", dependsOn=[]), simple("c", dependsOn=["a", "b"]))
    assert (mission.status, len(mission.questions), len(model.seen)) == ("waiting", 2, 4)
    assert Fleet().answer("m", "accept", question=mission.questions[0].id).questions == ()
    mission = Fleet().resume("m")
    assert (mission.status, sorted(repo.landed())) == ("completed", ["a", "b", "c"])
    verdict = mission.features[-1].verdict
    assert (verdict.verdict, [finding.rule for finding in verdict.findings]) == ("accepted", ["tests-cannot-run"])
    assert "4 of 5 tests passed" in Fleet().report("m")


def test_a_rejection_excuses_nothing(run, simple, unrunnable_test):
    mission = run(simple("a", dependsOn=[]), simple("b", dependsOn=[]))
    assert len(Fleet().answer("m", "Not like this.", question=mission.questions[0].id).questions) == 1


@pytest.mark.thorough
def test_what_a_hook_rewrites_joins_the_change(run, model, repo):
    hook = {"id": "copy", "name": "copy", "entry": "cp a.txt copy.txt", "language": "system", "pass_filenames": False}
    config = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    repo.commit({".pre-commit-config.yaml": config, "a.txt": "", "copy.txt": ""})
    mission = run(model.feature("a", bash(append("a.txt", "é")), submit()))
    assert (mission.status, repo.git("show", "fleet/m:copy.txt")) == ("completed", "é")
    assert ".pre-commit-config.yaml are a gate" in json.dumps(model.seen[0].body)
