"""Missions under a real Temporal, with nobody typing `resume`. The replies are model-written."""

import base64
import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading

import pytest
from support import cluster_chaos
from support.model import bash, held, submit
from support.repos import part, unit_test
from support.temporal import Temporal, tls_in_front
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import temporal_worker


def notes():
    return "\n".join(getattr(event.data, "text", "") for event in Fleet().events("m"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"database_url": ""}, "FLEET_RLM_DATABASE_URL"),
        ({"temporal_address": "127.0.0.1:{closed}"}, "used: Connection refused. Check the server, FLEET_RLM_TEMPORAL"),
        ({"temporal_address": "http://127.0.0.1"}, "FLEET_RLM_TEMPORAL_ADDRESS"),
        ({"temporal_namespace": "ghost"}, "has no namespace 'ghost'"),
        ({"temporal_ca_file": "absent.pem"}, "Cannot read absent.pem"),
        ({"temporal_api_key": "made-up"}, "its TLS settings"),
    ],
)
def test_a_bad_set_up_is_named_before_anything_is_stored(settings, said, temporal, plan, simple, cli, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name, value in settings.items():
            monkeypatch.setenv(f"FLEET_RLM_{name.upper()}", value.format(closed=closed.getsockname()[1]))
        for result in (cli(*plan(simple("a"))), cli("worker")):
            assert result.returncode == 2 and said in result.stderr and "made-up" not in result.stderr
    monkeypatch.delenv("FLEET_RLM_TEMPORAL_ADDRESS")
    assert not Fleet().missions()


def test_a_missing_sdk_names_the_extra(temporal, run, simple, monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(FleetError, match="extra `temporal`"):
        run(simple("a"))


def test_one_process_with_temporal_needs_no_worker(temporal, run, simple, repo):
    assert run(*map(simple, "abc"), workers=1).status == "completed" and len(repo.landed()) == 3


@pytest.mark.thorough
def test_workers_build_and_merge_and_temporal_gets_only_ids(temporal, join, begin, simple, model, repo):
    gate, said = held(), "a secret sentence"
    join("one")
    clash = model.feature(
        "c",
        gate,
        bash(unit_test("c", "not __import__('os').path.exists('a.py')")),
        submit(),
        later=[bash("rm test_c.py; " + part("c")), submit()],
    )
    mission = begin(simple("a", description=said), clash, workers=0)
    until(lambda: statuses().get("a") == "completed")
    gate.hold.set()
    assert mission.result(180).status == "completed" and repo.is_green_at_every_move()
    assert "test_c" in model.asked("c")[-1].assignment

    ids = [
        entry["execution"]["workflowId"] for entry in json.loads(temporal.cli("workflow", "list", "-o", "json").stdout)
    ]
    assert {id_.split("/")[2] for id_ in ids} == {"coordinator", "attempt", "merge"}
    history = temporal.cli("workflow", "show", "-w", next(id_ for id_ in ids if "/a/" in id_), "-o", "json").stdout
    payloads = [json.loads(base64.b64decode(data)) for data in re.findall(r'"data": "(.+?)"', history)]
    assert {key for payload in payloads if isinstance(payload, dict) for key in payload} == {
        "kind",
        "mission",
        "started_at",
        "feature",
        "number",
    }


@pytest.mark.thorough
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_with_the_same_home_takes_over_the_coordinator(fault, temporal, join, cli, plan, simple, model, repo):
    gate = held()
    join("state")
    starter = cli.start(*plan(simple("a", gate), simple("b", dependsOn=["a"])), "--workers", 0)
    until(lambda: model.seen)
    starter.send_signal(fault)
    until(lambda: "has taken over as the coordinator" in notes())
    starter.send_signal(signal.SIGCONT)
    gate.hold.set()
    until(lambda: Fleet().mission("m").status == "completed", 120)
    assert repo.landed() == ["a", "b"] and starter.wait(60) == (0 if fault == signal.SIGSTOP else -9)


@pytest.mark.thorough
def test_any_worker_takes_over_a_mission_on_a_url(temporal, join, cli, simple, model, repo, tmp_path):
    gate, plan = held(), tmp_path / "plan.json"
    plan.write_text(
        json.dumps([simple("a"), simple("b", gate, bash("cat a.py /home/daytona/context/*"), dependsOn=["a"])])
    )
    join("one")
    git = {
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "Starter"), ("EMAIL", "s@example.invalid"))
    }
    options = "--repo", repo.path.as_uri(), "--id", "m", "--workers", 0, "--context", plan
    starter = cli.start("run", plan, *options, FLEET_RLM_HOME=str(tmp_path / "gone"), **git)
    until(lambda: model.asked("b"))
    moved = repo.path.rename(tmp_path / "unreachable")
    starter.kill()
    starter.wait()
    shutil.rmtree(tmp_path / "gone")
    plan.unlink()
    gate.hold.set()
    until(lambda: Fleet().mission("m").status == "completed", 120)
    assert Fleet().mission("m").repo.is_relative_to(tmp_path / "one")

    moved.rename(repo.path)
    assert Fleet().resume("m", push=True).repo.is_relative_to(tmp_path / "state")
    assert repo.landed() == ["a", "b"] and repo.git("log", "-1", "--format=%an", "fleet/m") == "Starter"


@pytest.mark.thorough
def test_a_command_that_was_taken_over_ends_with_the_branch_and_pushes_it(
    temporal, join, cli, simple, model, repo, tmp_path
):
    gate, plan = held(), tmp_path / "plan.json"
    plan.write_text(json.dumps([simple("a"), simple("b", gate, dependsOn=["a"])]))
    first, identity = join("one"), {"GIT_CONFIG_GLOBAL": str(repo.path / ".git/config")}
    starter = cli.start("run", plan, "--repo", repo.path.as_uri(), "--id", "m", "--workers", 0, "--push", **identity)
    until(lambda: model.asked("b"))
    starter.send_signal(signal.SIGSTOP)
    until(lambda: "has taken over as the coordinator" in notes())
    first.terminate()
    first.wait(60)
    assert not repo.git("branch", "--list", "fleet/m"), "A worker that only handed the mission over has pushed it."

    join("two", GIT_CONFIG_PARAMETERS="'url.file:///absent/.pushInsteadOf=file://'")
    gate.hold.set()
    until(lambda: Fleet().mission("m").status == "completed" and "git push failed" in notes(), 120)
    (tmp_path / "two/clones").rename(tmp_path / "on another machine")
    starter.send_signal(signal.SIGCONT)
    assert cli.finish(starter).returncode == 0 and repo.landed() == ["a", "b"]
    assert Fleet().mission("m").repo.is_relative_to(tmp_path / "state")


def test_an_unforeseen_fault_is_logged_and_its_words_stay_out_of_temporal(temporal, begin, simple, monkeypatch):
    def fail(*_):
        raise ValueError("a secret sentence")

    def failure():
        rows = json.loads(temporal.cli("workflow", "list", "-o", "json").stdout)
        ids = [row["execution"]["workflowId"] for row in rows if "/attempt/" in row["execution"]["workflowId"]]
        shown = "".join(temporal.cli("workflow", "describe", "-w", id_, "-o", "json").stdout for id_ in ids)
        return shown if "lastFailure" in shown else ""

    stop = threading.Event()
    worker = in_background(lambda: Fleet().worker(stop=stop))
    try:
        with monkeypatch.context() as patch:
            patch.setattr(temporal_worker, "run_attempt", fail)
            mission = begin(simple("a"), workers=0)
            until(failure)
            assert "secret" not in failure() and "ValueError: a secret sentence" in notes()
        assert mission.result(120).status == "completed"
    finally:
        stop.set()
        worker.result(60)


@pytest.mark.thorough
@pytest.mark.parametrize("is_taken_over", [False, True])
def test_ctrl_c_pauses_every_machine(is_taken_over, temporal, join, cli, plan, simple, model, repo):
    gate = held()
    join("state")
    starter = cli.start(*plan(simple("a", bash("echo 1 >> n"), gate)), "--workers", 0)
    until(lambda: model.asked("a", 1))
    if is_taken_over:
        starter.send_signal(signal.SIGSTOP)
        until(lambda: "has taken over as the coordinator" in notes())
    starter.send_signal(signal.SIGINT)
    starter.send_signal(signal.SIGCONT)
    assert starter.wait(60) == 130
    until(lambda: temporal.cli("workflow", "count", "-q", "ExecutionStatus='Running'").stdout.split()[-1] == "0")
    gate.hold.set()
    assert (Fleet().mission("m").status, statuses(), len(model.seen)) == ("waiting", {"a": "pending"}, 2)
    assert Fleet().resume("m").status == "completed" and repo.git("show", "fleet/m:n") == "1"


@pytest.mark.thorough
def test_a_mission_outlasts_a_temporal_that_loses_its_data(postgres, join, begin, simple, model, repo, monkeypatch):
    with Temporal() as own:
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_ADDRESS", own.address)
        gate = held()
        join("one")
        mission = begin(simple("a", gate), simple("b", dependsOn=["a"]), workers=0)
        until(lambda: model.seen)
        own.stop()
        own.start(keep_data=False)
        gate.hold.set()
        assert mission.result(180).status == "completed" and repo.landed() == ["a", "b"]


@pytest.mark.thorough
def test_missions_end_by_themselves_through_one_fault_of_each_kind(postgres, model, tmp_path, monkeypatch):
    with Temporal() as own:
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_ADDRESS", own.address)
        monkeypatch.setenv("FLEET_RLM_LEASE_SECONDS", "4")
        tally = cluster_chaos.run(model, postgres, own, tmp_path, len(cluster_chaos.FAULTS), seed=1)
    assert all(tally[kind] == 1 for kind in cluster_chaos.FAULTS)


def test_mutual_tls_and_a_key_are_used(temporal, run, simple, tmp_path, monkeypatch):
    subject = (
        "-subj",
        "/CN=localhost",
        "-addext",
        "subjectAltName=DNS:localhost",
        "-addext",
        "basicConstraints=CA:FALSE",
    )
    for name in ("server", "client"):
        files = "-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files],
            check=True,
            capture_output=True,
        )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "client.pem")
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED
    with tls_in_front(temporal.port, context) as port:
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_ADDRESS", f"localhost:{port}")
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_API_KEY", "made-up")
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_CA_FILE", str(tmp_path / "server.pem"))
        with pytest.raises(FleetError, match="TLS settings"):
            run(simple("a"))
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_CERT_FILE", str(tmp_path / "client.pem"))
        monkeypatch.setenv("FLEET_RLM_TEMPORAL_KEY_FILE", str(tmp_path / "client.key"))
        assert run(simple("a")).status == "completed"
    assert "coordinator" in temporal.cli("workflow", "list").stdout
