"""Separate processes with separate homes, which share only PostgreSQL."""

import signal

import pytest
from support.model import Fail, bash, held, submit
from support.repos import part
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError


@pytest.fixture
def join(postgres, cli, model, tmp_path):
    """Start a worker that is known at the model's server by its key."""

    def join_(name, **env):
        own = {"FLEET_RLM_HOME": str(tmp_path / name), "FLEET_RLM_API_KEY": name, "FLEET_RLM_LEASE_SECONDS": "3"}
        child = cli.start("worker", **own | env)
        assert "takes up to 4" in child.stderr.readline()
        return child

    return join_


def callers(model):
    return [(request.headers["authorization"].split()[1], request.step) for request in model.seen]


def test_a_worker_needs_postgresql(model):
    with pytest.raises(FleetError, match="FLEET_RLM_DATABASE_URL"):
        Fleet().worker()


def test_a_machine_without_the_repository_does_all_the_work(join, run, simple, model, repo, monkeypatch):
    monkeypatch.setattr("fleet_rlm.workspace.bundles.PART", 100)
    repo.git("tag", "-am", "First", "v1")
    (repo.path / ".git/info/exclude").write_text("private\n")
    worker = join("one")
    mission = run(simple("a", bash("touch private")), simple("b", bash("git describe; ls"), dependsOn=["a"]), workers=0)
    assert (mission.status, repo.landed()) == ("completed", ["a", "b"]) and "private" not in repo.changed()
    assert {name for name, _ in callers(model)} == {"one"} and "v1-1-g" in model.asked("b", 1)[0].last
    worker.terminate()
    assert worker.wait(30) == 130


@pytest.mark.thorough
def test_a_frozen_machine_is_taken_over_and_lands_nothing_when_it_is_back(join, begin, model, repo):
    stale, fresh = held("echo stale >> n"), held("echo fresh >> n")
    model.refuse = lambda seen: (stale if callers(model)[-1][0] == "one" else fresh) if seen.step == 1 else None
    first = join("one")
    mission = begin(model.feature("a", bash("echo kept >> n"), None, bash(part("a")), submit()), workers=0)
    until(lambda: model.asked("a", 1))
    first.send_signal(signal.SIGSTOP)
    stale.hold.set()
    join("two")
    until(lambda: ("two", 1) in callers(model))
    first.send_signal(signal.SIGCONT)
    fresh.hold.set()
    assert mission.result(120).status == "completed" and repo.git("show", "fleet/m:n") == "kept\nfresh"
    assert callers(model) == [("one", 0), ("one", 1), ("two", 1), ("two", 2), ("two", 3)] and repo.landed() == ["a"]


@pytest.mark.thorough
def test_a_frozen_coordinator_is_replaced_and_does_nothing_when_it_is_back(postgres, cli, plan, simple, model, repo):
    gate = held()
    frozen = cli.start(*plan(simple("a", gate)), FLEET_RLM_LEASE_SECONDS="3")
    until(lambda: model.seen)
    frozen.send_signal(signal.SIGSTOP)
    gate.hold.set()
    until(lambda: Fleet().mission("m").status == "waiting")
    assert Fleet().resume("m").status == "completed"
    frozen.send_signal(signal.SIGCONT)
    # If it froze inside a transaction, the server has ended that, and it reports a failing database.
    assert frozen.wait(60) in (0, 2) and repo.landed() == ["a"] and len(model.seen) == 4


@pytest.mark.thorough
def test_a_machine_that_cannot_do_the_work_hands_it_back_and_says_why(join, begin, simple, model):
    def notes():
        return "".join(getattr(event.data, "text", "") for event in Fleet().events("m"))

    model.refuse = lambda seen: Fail(401, "No") if "bad" in seen.headers["authorization"] else None
    join("bad")
    join("other", FLEET_RLM_MODEL="openai/another")
    mission = begin(simple("a"), workers=0)
    until(lambda: statuses() and "refused the key" in notes() and "has openai/another" in notes())
    join("good")
    assert mission.result(120).features[0].attempts == 1 and statuses() == {"a": "completed"}


@pytest.mark.thorough
def test_a_worker_outlasts_the_database(postgres, join, run, simple):
    worker = join("one")
    postgres.stop()
    said = worker.stderr.readline()
    postgres.start()
    assert "Trying again" in said and run(simple("a"), workers=0).status == "completed"


@pytest.mark.thorough
def test_another_machine_hears_a_message_and_resolves_a_sync(join, begin, simple, model, repo):
    gate = held("echo ours > shared")
    join("one")
    mission = begin(simple("a", gate), workers=0)
    until(lambda: model.asked("a"))
    Fleet().steer("m", "Prefer tabs.")
    gate.hold.set()
    assert mission.result(120).status == "completed" and "Prefer tabs." in model.asked("a", 1)[0].last
    repo.commit({"shared": "theirs\n"})
    model.feature("sync-1", later=[bash("echo both > shared"), submit()])
    Fleet().amend("m", [simple("b")])
    assert Fleet().sync("m").status == "completed" and repo.git("show", "fleet/m:shared") == "both"
    assert repo.landed("main..fleet/m") == ["a", "b"] and {name for name, _ in callers(model)} == {"one"}
