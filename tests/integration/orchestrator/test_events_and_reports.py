"""What is stored: watching it, exporting it, upgrading it and removing it."""

import json
import os

import pytest
from support import stored
from support.model import bash, held, respond, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet, FleetError


def test_log_follows_a_mission_to_its_end(cli, begin, simple, model):
    gate = held()
    mission = begin(simple("a", gate), simple("b", dependsOn=["a"]))
    until(lambda: model.seen)
    watcher = cli.start("log", "m", "--follow")
    assert "Mission m" in watcher.stdout.readline()
    gate.hold.set()
    out = watcher.stdout.read()
    assert watcher.wait(60) == 0 and out.count("landed as") == 2 and "2 of 2 features landed" in out
    assert mission.result(60).status == "completed"


def test_the_listener_gets_every_event_once_and_in_order(run, simple):
    heard = []
    run(simple("a"), simple("b"), settings={"on_event": heard.append}, max_total_steps=2)
    Fleet(on_event=heard.append).resume("m", max_total_steps=9)
    assert heard == list(Fleet().events("m")) and list(Fleet().events("m", after=3)) == heard[3:]


def test_a_transcript_holds_every_attempt(cli, run, model):
    run(model.feature("a", submit(successState="partial"), later=[bash(f"{part('a')}; echo made"), submit()]))
    first, second = json.loads(cli("transcript", "m", "a").stdout)["features"][0]["attempts"]
    assert (first["result"], first["handoff"]["successState"], second["verdict"]["verdict"]) == (
        "failed",
        "partial",
        "accepted",
    )
    assert second["assignment"] == model.seen[-1].assignment and second["steps"][0]["results"] == ["made\n[exit 0]"]


@pytest.mark.thorough(after=1)
def test_gc_removes_only_what_is_old_and_finished(either_database, run, simple, repo, tmp_path):
    run(simple("a"))
    run(simple("b"), id="open", max_total_steps=1)
    home = tmp_path / "state"
    for folder in ("work/dead", "planning", "environments/local-old", "environments/local-new"):
        (home / folder).mkdir(parents=True)
    (home / "environments/local-old.lock").touch()
    os.utime(home / "environments/local-old.lock", (0, 0))
    (home / "planning/new.json").touch()
    (home / "planning/old.json").touch()
    os.utime(home / "planning/old.json", (0, 0))
    gone = Fleet().gc()
    assert (gone.missions, gone.environments, gone.work_folders) == ([], ["local-old"], ["dead"])
    assert list((home / "planning").iterdir()) == [home / "planning/new.json"]
    assert Fleet().gc(0, dry_run=True).missions == ["m"] and len(Fleet().missions()) == 2
    assert Fleet().gc(0).missions == ["m"] and [mission.id for mission in Fleet().missions()] == ["open"]
    assert repo.landed() == ["a"] and not list((home / "cache").iterdir())
    assert Fleet().resume("open", max_total_steps=9).status == "completed"
    with pytest.raises(FleetError, match="older-than"):
        Fleet().gc(-1)


@pytest.mark.parametrize("revision", sorted(folder.name for folder in stored.FOLDER.glob("[0-9]*")))
def test_a_mission_in_flight_from_each_schema_resumes(model, tmp_path, revision):
    repo = stored.restore(revision, tmp_path)
    model.play(bash("cat chatted"), respond("Picked."))
    with Fleet().chat(id=Fleet().chats.page()[0].id) as chat:
        assert chat.tool_result(chat.chat.pending_tool_call_id, "a").response == "Picked."
    assert model.seen.pop().results[1:] == ["a", "1\n[exit 0]"] and model.seen.pop()
    stored.features(model)
    before = Fleet().mission("m")
    assert {state.status for state in before.features} == {"completed", "pending", "waiting", "failed", "blocked"}
    assert len(list(Fleet().events("m"))) > 30 and before.usage.tokens
    for question in before.questions:
        Fleet().answer("m", "accept", question=question.id)
    Fleet().retry("m", "fails")
    assert Fleet().resume("m").status == "completed"
    assert sorted(repo.landed()) == sorted(state.id for state in before.features)
    assert repo.git("show", "fleet/m:notes") == "1\n2" and [request.step for request in model.asked("working")] == [
        2,
        3,
    ]
