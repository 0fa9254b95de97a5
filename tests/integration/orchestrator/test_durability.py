"""Crashes, a full disk and a lost database."""

import os
import subprocess
import sys

import pytest
from support import chaos
from support.model import bash, held
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.errors import DatabaseError
from fleet_rlm.orchestrator.merge import landing


@pytest.mark.thorough(after=1)
def test_seeded_kills_lose_nothing_and_land_nothing_twice(either_database, model, tmp_path):
    tally = chaos.run(model, tmp_path, kills=5, seed=1)
    assert tally["kills"] == 5 and tally["features"] >= chaos.FEATURES


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("then", ["resume", "cancel"])
def test_a_crash_within_a_landing_neither_loses_nor_repeats_it(run, simple, repo, monkeypatch, moved, then):
    def crash(repository, tx):
        if moved:
            repo.git("update-ref", "refs/heads/fleet/m", tx.state.landing["a"])
        else:
            (repo.path / ".git/refs/heads/fleet/m.lock").touch()
        raise OSError("The power went.")

    with monkeypatch.context() as patch, pytest.raises(FleetError, match="resume m"):
        patch.setattr(landing, "move", crash)
        run(simple("a"))
    state = getattr(Fleet(), then)("m").features[0]
    landed = moved or then == "resume"
    assert (repo.landed(), state.status) == ((["a"], "completed") if landed else ([], "cancelled"))


def test_a_branch_that_was_moved_is_left_alone(run, simple, repo):
    run(simple("a"), simple("b", dependsOn=["a"]), max_total_steps=2)
    tip, mine = repo.git("rev-parse", "fleet/m"), repo.commit()
    repo.git("branch", "-f", "fleet/m", mine)
    with pytest.raises(FleetError, match=f"git branch -f fleet/m {tip[:12]}"):
        Fleet().resume("m", max_total_steps=9)
    assert repo.git("rev-parse", "fleet/m") == mine
    repo.git("branch", "-f", "fleet/m", tip)
    assert Fleet().resume("m").status == "completed"


def test_a_database_that_stays_lost_stops_the_run_and_loses_nothing(postgres, cli, plan, simple, model, repo):
    gate = held()
    child = cli.start(*plan(simple("a", bash("echo 1 >> n"), gate)), FLEET_RLM_DATABASE_PATIENCE="1")
    until(lambda: model.asked("a", 1))
    postgres.stop()
    try:
        said = child.communicate(timeout=60)[1]
    finally:
        postgres.start()
    assert child.returncode == 2 and "resume m" in said and "FLEET_RLM_DATABASE_URL" in said and "Traceback" not in said
    assert "The mission goes on when it is back" in " ".join(said.split())
    gate.hold.set()
    assert Fleet().resume("m").status == "completed" and repo.git("show", "fleet/m:n") == "1"
    assert [request.step for request in model.seen] == [0, 1, 1, 2, 3]


@pytest.mark.thorough
def test_a_full_disk_stops_the_run_and_is_not_held_against_the_worker(plan, simple, model, repo, tmp_path):
    gate, disk = held(), tmp_path / "state"
    disk.mkdir()
    arguments = plan(simple("a", bash("echo 1 >> n"), gate))
    script = """
        mount -t tmpfs -o size=32m none "$FLEET_RLM_HOME" || exit 99
        "$0" -m fleet_rlm "$@" & read; cat /dev/zero > "$FLEET_RLM_HOME/filler"; echo full; wait $!; echo $?
        rm "$FLEET_RLM_HOME/filler"; "$0" -m fleet_rlm resume m > /dev/null
    """
    command = ["unshare", "-rm", "bash", "-c", script, sys.executable, *map(os.fspath, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as child:
        until(lambda: model.asked("a", 1) or child.poll() is not None)
        if child.poll() is not None:
            pytest.skip("no small disk can be mounted here")
        print(file=child.stdin, flush=True)
        assert child.stdout.readline() == "full\n"
        gate.hold.set()
        out, err = child.communicate(timeout=120)
    assert (out, child.returncode) == ("2\n", 0) and "is full" in err and "Traceback" not in err
    assert repo.git("show", "fleet/m:n") == "1" and len(model.seen) <= 5


def test_a_stop_that_comes_with_a_database_fault_is_no_halt(postgres, simple, model, repo, monkeypatch):
    def fail_and_stop(coordinator, make_dispatcher):
        coordinator._stop.set()
        raise DatabaseError("It timed out.")

    monkeypatch.setattr("fleet_rlm.orchestrator.coordinator.Coordinator.run", fail_and_stop)
    assert Fleet().run([simple("a")], repo=repo.path, id="m").reason == "Interrupted."
