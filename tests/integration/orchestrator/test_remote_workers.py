"""Separate processes with separate homes, which share only PostgreSQL, with Temporal or without."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import closing

import psycopg
import pytest
from support import agents
from support.model import Fail, Say, bash, call, held, submit
from support.network import Link
from support.repos import LIGHT, Repo, part, put, unit_test
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.threads import in_background


def callers(model):
    return [(request.headers["authorization"].split()[1], request.step) for request in model.seen]


def test_a_worker_needs_postgresql(model):
    with pytest.raises(FleetError, match="FLEET_RLM_DATABASE_URL"):
        Fleet().worker()


def test_a_machine_without_the_repository_does_all_the_work(either_engine, join, run, simple, model, repo, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.database.shared_files.PART", 100)
    repo.git("tag", "-am", "First", "v1")
    (repo.path / ".git/info/exclude").write_text("private\n")
    worker = join("one")
    mission = run(simple("a", bash("touch private")), simple("b", bash("git describe; ls"), dependsOn=["a"]), workers=0)
    assert (mission.status, repo.landed()) == ("completed", ["a", "b"]) and "private" not in repo.changed()
    assert {name for name, _ in callers(model)} == {"one"} and "v1-1-g" in model.asked("b", 1)[0].last
    worker.terminate()
    assert worker.wait(30) == 130


@pytest.mark.thorough
def test_a_frozen_machine_is_taken_over_and_lands_nothing_when_it_is_back(either_engine, join, begin, model, repo):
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
    assert frozen.wait(60) == 0 and repo.landed() == ["a"] and len(model.seen) == 4


@pytest.mark.thorough
def test_a_machine_that_cannot_do_the_work_hands_it_back_and_says_why(either_engine, join, begin, simple, model):
    def notes():
        return "".join(getattr(event.data, "text", "") for event in Fleet().events("m"))

    model.refuse = lambda seen: Fail(401, "No") if "bad" in seen.headers["authorization"] else None
    join("bad")
    join("other", FLEET_RLM_MODEL="openai/another")
    mission = begin(simple("a"), workers=0)
    until(lambda: statuses() and "refused the key" in notes())
    until(lambda: either_engine == "temporal" or "has openai/another" in notes())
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
def test_another_machine_hears_a_message_and_resolves_a_sync(either_engine, join, begin, simple, model, repo):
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


def sql(*statements):
    with psycopg.connect(os.environ["FLEET_RLM_DATABASE_URL"], autocommit=True) as db:
        return [db.execute(statement) for statement in statements][-1]


def stored_bytes():
    return sql("SELECT coalesce(sum(length(data)), 0) FROM shared_files").fetchone()[0]


@pytest.fixture
def link(either_engine, postgres, model):
    address = os.environ.get("FLEET_RLM_TEMPORAL_ADDRESS")
    with closing(Link(postgres.port, model.server_port, *([int(address.split(":")[1])] if address else []))) as made:
        yield made


@pytest.mark.thorough
def test_a_machine_that_is_cut_off_is_taken_over_and_works_again_when_it_is_back(link, join, begin, model, repo):
    stale, fresh = held("echo stale >> n"), held("echo fresh >> n")
    model.refuse = lambda seen: (stale if callers(model)[-1][0] == "one" else fresh) if seen.step == 1 else None
    join("one", link=link)
    mission = begin(model.feature("a", bash("echo kept >> n"), None, bash(part("a")), submit()), workers=0)
    until(lambda: model.asked("a", 1) and "kept" in Fleet().diff("m", "a").patch)
    link.up.clear()
    stale.hold.set()
    second = join("two")
    until(lambda: ("two", 1) in callers(model))
    link.up.set()
    fresh.hold.set()
    assert mission.result(120).status == "completed" and repo.git("show", "fleet/m:n") == "kept\nfresh"
    second.terminate()
    second.wait(60)
    model.refuse = lambda seen: None
    Fleet().amend("m", [model.feature("b", bash(part("b")), submit())])
    assert Fleet().resume("m").status == "completed" and callers(model)[-1][0] == "one"


@pytest.mark.thorough
def test_another_machine_gets_submodules_lfs_files_and_context(either_engine, join, run, model, repo, tmp_path):
    inner, rates = Repo(tmp_path / "inner", {"deep": "nested"}), Repo(tmp_path / "rates", {"rates.py": "RATE = 4\n"})
    for parent, child, path in ((rates, inner, "inner"), (repo, rates, "vendor")):
        parent.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", child.path, path)
        parent.git("-c", "protocol.file.allow=always", "submodule", "-q", "update", "--init", "--recursive")
        parent.commit()
    repo.sh("git lfs install --local --skip-repo && git lfs track '*.bin' && echo large > one.bin")
    repo.sh(put("half.py", "def half(a): return a / 2"))
    repo.sh(unit_test("half", "__import__('half').half(__import__('vendor.rates').rates.RATE) == 2"))
    repo.commit()
    (context := tmp_path / "notes.txt").write_text("staged")
    join("one")
    good = model.feature("a", bash(f"echo later > two.bin; {part('a')}"), submit())
    look = bash("cat vendor/inner/deep one.bin two.bin /home/daytona/context/notes.txt; sed -i s/2/3/ half.py")
    bad = model.feature("b", look, submit(), submit(successState="failure"), dependsOn=["a"])
    assert run(good, bad, workers=0, attempts=1, context_paths=[context]).status == "failed"
    assert "nestedlarge\nlater\nstaged" in model.asked("b", 1)[0].last and "test_half" in model.asked("b", 2)[0].last


@pytest.mark.thorough
def test_a_machine_gets_a_submodule_that_the_user_fetched_during_a_pause(either_engine, join, run, simple, model, repo):
    rates = Repo(repo.path.with_name("rates"), {"rate": "four"})
    submodule = "-c", "protocol.file.allow=always", "submodule", "-q"
    repo.git(*submodule, "add", rates.path, "vendor")
    repo.commit()
    repo.git(*submodule, "deinit", "vendor")
    join("one")
    assert run(simple("a", call("ask_user", question="Where?"), bash("cat vendor/rate")), workers=0).status == "waiting"
    repo.git(*submodule, "update", "--init")
    Fleet().answer("m", "In vendor.")
    assert Fleet().resume("m").status == "completed" and "four" in model.asked("a", 2)[0].last


@pytest.mark.thorough
def test_a_machine_gets_the_lfs_files_of_the_commit_that_an_attempt_began_on(temporal, join, begin, model, repo):
    def edit(name, **fields):
        return model.feature(name, bash(f"echo {name} > one.bin; {part(name)}"), submit(), **fields)

    repo.sh("git lfs install --local --skip-repo && git lfs track '*.bin' && echo base > one.bin")
    repo.commit()
    gate, first = held(), join("one")
    slow = model.feature("c", gate, bash("cat one.bin"), submit(successState="failure"), dependsOn=["a"])
    mission = begin(edit("a"), edit("b", dependsOn=["a"]), slow, workers=0, attempts=1)
    until(lambda: statuses().get("b") == "completed" and model.asked("c"), 120)
    first.kill()
    gate.hold.set()
    join("two")
    mission.result(120)
    assert "git-lfs" not in model.asked("c", 2)[0].last


@pytest.mark.thorough
def test_a_new_mission_with_a_deleted_ones_id_is_judged_by_its_own_gates(either_engine, join, simple, repo, tmp_path):
    (plan := tmp_path / "plan").mkdir()
    (plan / "features.json").write_text(json.dumps([simple("a")]))
    join("one")
    for lint, status in (("true", "completed"), ("test ! -e a.py", "failed")):
        (plan / "services.yaml").write_text(f"commands:\n  test: python3 -m unittest\n  lint: '{lint}'\n")
        assert Fleet().run(plan, repo=repo.path, id="m", workers=0, attempts=1, max_steps=3).status == status
        Fleet().gc(0)
        repo.git("update-ref", "-d", "refs/heads/fleet/m")


def test_a_worker_does_not_avoid_the_id_of_a_mission_that_was_deleted_under_it(postgres, begin, run, simple, repo):
    said, stop = [], threading.Event()

    def delete_on_joining(note):
        if note.startswith("Joined") and "Left mission m." not in said:
            Fleet().cancel("m")
            first.result(60)
            Fleet().gc(0)
            repo.git("update-ref", "-d", "refs/heads/fleet/m")
        said.append(note)

    first = begin(simple("a"), workers=0)
    worker = in_background(lambda: Fleet().worker(stop=stop, on_note=delete_on_joining))
    try:
        until(lambda: "Left mission m." in said)
        assert run(simple("b"), workers=0).status == "completed" and "to others" not in str(said)
    finally:
        stop.set()
        worker.result(60)


@pytest.mark.thorough
def test_history_is_stored_and_fetched_once_for_all_missions(link, postgres, join, run, simple, repo, tmp_path):
    repo.commit({"large": os.urandom(4 * 2**20)})
    join("one", link=link)
    run(simple("a"), workers=0)
    first, fetched = stored_bytes(), link.received[postgres.port]
    assert fetched < 1.25 * first
    repo.commit({"small": "new"})
    assert run(simple("b"), workers=0, id="n").status == "completed"
    assert 4 * 2**20 < first < stored_bytes() < 1.01 * first and link.received[postgres.port] < 1.25 * fetched
    Fleet().gc(0)
    assert stored_bytes() == 0


@pytest.mark.thorough
@pytest.mark.parametrize("option", ["--filter=blob:none", "--depth=1"])
def test_a_clone_that_lacks_old_objects_is_shared(option, join, run, simple, tmp_path):
    origin = Repo(tmp_path / "origin", LIGHT | {"old": "first"})
    origin.commit({"old": "second"})
    origin.git("config", "uploadpack.allowFilter", "true")
    identity = "-c", "user.name=The User", "-c", "user.email=user@example.invalid"
    subprocess.run(["git", "clone", "-q", option, *identity, origin.path.as_uri(), tmp_path / "clone"], check=True)
    join("one")
    assert run(simple("a"), simple("b", dependsOn=["a"]), workers=0, repo=tmp_path / "clone").status == "completed"


@pytest.mark.thorough
@pytest.mark.parametrize(("limit", "calls"), [({"max_total_steps": 5}, 5), ({"max_tokens": 5000}, 5)])
def test_a_budget_holds_across_machines(limit, calls, either_engine, join, begin, model):
    gate = threading.Event()
    join("one")
    join("two")
    features = [model.feature(f"f{n}", Say(bash("true").calls, hold=gate)) for n in range(8)]
    mission = begin(*features, workers=0, **limit)
    until(lambda: list(statuses().values()) == ["running"] * 8 and model.seen)
    time.sleep(2)
    gate.set()
    assert mission.result(120).limits_reached == tuple(limit) and len(model.seen) == calls


@pytest.mark.thorough
def test_a_mission_waits_out_a_lost_and_a_read_only_database(either_engine, postgres, join, begin, simple, model, repo):
    gate = held()
    join("one")
    mission = begin(simple("a", bash("echo 1 >> n"), gate), simple("b", dependsOn=["a"]), workers=0)
    until(lambda: model.asked("a", 1))
    sql("ALTER SYSTEM SET default_transaction_read_only = on")
    try:
        postgres.stop()
        gate.hold.set()
        postgres.start()
        time.sleep(4)
    finally:
        sql("ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")
    assert mission.result(120).status == "completed" and repo.git("show", "fleet/m:n") == "1"


@pytest.mark.thorough
def test_only_a_machine_that_lists_the_missions_mcp_servers_works_on_it(
    either_engine, join, begin, simple, model, tickets
):
    def notes():
        return "".join(getattr(event.data, "text", "") for event in Fleet().events("m"))

    lacking, file = join("lacking"), tickets.listed()
    mission = begin(simple("a", call("tickets__look_up", number=7)), settings={"mcp_config": file}, workers=0)
    until(lambda: statuses() and "not listed here: tickets" in notes())
    assert not (model.seen or tickets.starts)
    lacking.terminate()
    join("equipped", FLEET_RLM_MCP_CONFIG=str(file))
    assert mission.result(120).status == "completed" and "rounding" in model.asked("a", 1)[0].last
    assert {name for name, _ in callers(model)} == {"equipped"}


@pytest.mark.thorough
def test_an_agent_works_only_on_a_machine_that_has_it(either_engine, join, begin, model, repo, tmp_path):
    agents.configure()
    join("bare", XDG_CONFIG_HOME=str(tmp_path / "no config"))
    mission = begin(model.feature("a", bash(part("a")), agents.hand_in(), agent="small"), workers=0)
    until(lambda: statuses() and "There is no agent" in str(list(Fleet().events("m"))))
    join("equipped")
    assert mission.result(120).features[0].attempts == 1 and repo.landed() == ["a"]
    assert {name for name, _ in callers(model)} == {"equipped"}
