"""Missions on Daytona, through its SDK, with a service that fails in the ways that one does."""

import os
import re
import subprocess
import sys

import pytest
from support.daytona import Refusal
from support.model import bash, held, submit
from support.repos import LIGHT, Repo, part, unit_test
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.sandbox import Environment, Mounts, WaitContext
from fleet_rlm.integrations.sandbox.daytona import sandbox as remote

DAYTONA = {"sandbox": "daytona_pilot"}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.mark.thorough
def test_the_demo_completes_within_a_quota_of_two_and_leaves_nothing(daytona, cli):
    daytona.quota = 2
    result = cli("demo", "--sandbox", "daytona")
    assert result.returncode == 0 and "2 of 2 features landed" in result.stdout and not daytona.boxes
    requests = [box.request for box in daytona.created]
    assert all(request["lifecycle_policy"]["on_timeout"] == "delete" and request["labels"] for request in requests)
    assert (
        all(request["network_policy"]["block_all"] for request in requests)
        and sum("volumes" in request for request in requests) == 3
    )


@pytest.mark.thorough
def test_an_environment_is_built_once_and_again_if_daytona_has_dropped_it(daytona, repo):
    install = "mkdir -p ~/.local/bin && echo 'git describe --tags > /dev/null; python3 -m unittest' > ~/.local/bin/t"
    commands = (
        f'commands:\n  install: "{install} && git describe --tags > stamp.log && chmod +x ~/.local/bin/t"\n  test: t\n'
    )
    repo.git("tag", "v1")
    base = repo.commit({".factory/services.yaml": commands, "gone.txt": ""})
    repo.sh(
        "git rm -q gone.txt; "
        + unit_test("a", "'v1' in open('stamp.log').read() and not __import__('os').path.exists('gone.txt')")
    )
    repo.commit()

    def installs():
        assert Fleet(**DAYTONA).verify(repo.path, base=base, head="HEAD").verdict == "accepted"
        return sum(not box.request["network_policy"]["block_all"] for box in daytona.created)

    assert (installs(), installs()) == (1, 1)
    daytona.images.clear()
    assert installs() == 2


@pytest.mark.thorough
def test_refusals_lost_replies_and_dropped_streams_run_nothing_twice(daytona, open_sandbox, monkeypatch):
    monkeypatch.setattr(remote, "REPEAT_AFTER", 0.3)
    daytona.become_unreliable()
    box = open_sandbox("daytona")
    counts = [box.run("echo x >> n; wc -l < n", timeout=60).output for _ in range(6)]
    box.write("large", data := os.urandom(200_000))
    assert counts == [f"{n}\n" for n in range(1, 7)] and box.read("large") == data and len(daytona.created) == 1


def test_a_reply_that_lost_its_middle_is_asked_for_again(daytona, open_sandbox, monkeypatch):
    monkeypatch.setattr(remote, "REPEAT_AFTER", 0.3)
    (box := open_sandbox("daytona")).write("file", data := os.urandom(30_000))
    actions = iter(["send", "send", "lose"])  # What is left of the line is still JSON, and still base64.
    daytona.frame_action = lambda _: next(actions, "send")
    assert box.read("file") == data


def test_the_relay_keeps_no_message_that_has_been_received(daytona, open_sandbox):
    (box := open_sandbox("daytona")).write("file", data := os.urandom(200_000))
    assert box.read("file") == data
    assert sorted(box.run(f"ls {remote.STATE}", timeout=60).output.split()) == [
        "guest.py",
        "home",
        "relay.py",
        "scratch",
    ]


@pytest.mark.parametrize("when", ["during a command", "before its files are saved", "during a test run"])
@pytest.mark.thorough(after=1)
def test_a_sandbox_that_vanishes_loses_nothing(daytona, run, model, repo, when):
    def vanish(route):
        box = next(iter(daytona.boxes.values()), None) if route.endswith("/stdin") and not gone else None
        mark = {"during a command": "late", "before its files are saved": "n"}.get(when, "test_a.py")
        if box and box.path(f"{remote.ROOT}/{mark}").exists() and ("volumes" in box.request) != (mark == "test_a.py"):
            gone.append(daytona.delete(None, box.id))

    gone, daytona.before = [], vanish
    late = bash("touch late; sleep 30" if when == "during a command" else "true")
    feature = model.feature("a", bash("echo 1 >> n"), late, bash(part("a")), submit())
    mission = run(features=[feature], settings=DAYTONA)
    assert gone and (mission.status, mission.features[0].attempts, repo.git("show", "fleet/m:n")) == (
        "completed",
        1,
        "1",
    )


@pytest.mark.thorough
def test_a_killed_runs_sandboxes_are_swept_and_a_live_ones_are_not(daytona, cli, model, repo):
    model.play(held())
    child = cli.start("run", "--task", "Do.", "--repo", repo.path, "--sandbox", "daytona")
    until(lambda: model.seen)
    Fleet().gc()
    assert len(daytona.boxes) == 1
    child.kill()
    child.wait()
    Fleet().gc()
    assert not daytona.boxes


def test_a_full_quota_is_waited_out_and_a_lifetime_is_renewed(daytona, back_end, mirror, repo, monkeypatch):
    monkeypatch.setattr(remote, "LIFETIME", 2)
    daytona.quota, told = 0, []
    wait_context = WaitContext(tell=lambda text: (told.append(text), setattr(daytona, "quota", 1)))
    box = back_end("daytona").open(mirror().source(repo.git("rev-parse", "HEAD")), Environment(), None, wait_context)
    until(lambda: daytona.created[0].renewals)
    box.close()
    assert "quota" in told[0]


def test_a_sandbox_that_could_not_be_deleted_does_not_hold_the_quota(daytona, back_end, mirror, repo):
    def forbid(route):
        if route.startswith("DELETE"):
            raise Refusal(403, "FORBIDDEN")

    sandboxes, source = back_end("daytona"), mirror().source(repo.git("rev-parse", "HEAD"))
    daytona.quota, daytona.before = 1, forbid
    sandboxes.open(source, Environment()).close()
    assert sandboxes.leftovers()
    daytona.before = lambda _: None
    sandboxes.open(source, Environment()).close()
    assert not sandboxes.leftovers()


def test_a_limit_on_volumes_is_an_error_and_a_failed_sweep_is_none(daytona, back_end, mirror, repo):
    def refuse(route):
        if route == "POST /volumes":
            raise Refusal(429, "LIMIT_EXCEEDED", limit="max_volumes")
        if "sandboxes/search" in route:
            raise Refusal(403, "FORBIDDEN")

    daytona.before = refuse
    with pytest.raises(FleetError, match="limit of the Daytona account"):
        back_end("daytona").open(mirror().source(repo.git("rev-parse", "HEAD")), Environment(), Mounts("v"))


def test_a_sandbox_shows_no_more_cores_than_the_settings_ask_for(daytona, open_sandbox):
    sandbox = open_sandbox("daytona", daytona_cpu=3).remote
    sandbox.refresh_data()
    assert (sandbox.cpu, sandbox.cpu_max) == (3, 3)


def test_a_feature_that_the_account_lacks_is_not_blamed_on_the_key(daytona, repo):
    daytona.disabled = {"volumes"}
    *_, last = Fleet().daytona_smoke(repo.path)
    assert "has not enabled volumes" in last.message and "key" not in last.message.lower()


def test_a_key_without_a_permission_is_told_which_it_needs(daytona, open_sandbox):
    daytona.permissions.remove(("write", "images"))
    with pytest.raises(FleetError, match="write sandboxes, images and volumes, and to delete sandboxes"):
        open_sandbox("daytona")


def test_the_wait_for_the_quota_says_when_the_key_cannot_delete(daytona, back_end, mirror, repo):
    sandboxes, source = back_end("daytona"), mirror().source(repo.git("rev-parse", "HEAD"))
    daytona.quota, told = 1, []
    daytona.permissions.remove(permission := ("delete", "sandboxes"))
    sandboxes.open(source, Environment()).close()
    wait_context = WaitContext(tell=lambda text: (told.append(text), daytona.permissions.add(permission)))
    sandboxes.open(source, Environment(), None, wait_context).close()
    assert "to delete sandboxes" in told[0]


@pytest.mark.parametrize(
    ("files", "copied"),
    [
        ({"web/package.json": "{}", ".nvmrc": "\ufeffv20.11\r\n", "go.mod": ""}, {"node:20.11-slim", "golang:1"}),
        ({"package.json": "{}", ".nvmrc": "20\nRUN true", "a/Cargo.toml": ""}, {"node:lts-slim", "rust:1"}),
    ],
)
def test_the_default_image_gets_the_toolchains_that_the_repository_needs(daytona, open_sandbox, repo, files, copied):
    repo.commit(files)
    open_sandbox("daytona")
    dockerfile = daytona.dockerfiles[daytona.created[0].request["image"]]
    assert dockerfile.startswith("FROM python:3.12\n") and set(re.findall(r"--from=(\S+)", dockerfile)) == copied
    assert "RUN" not in dockerfile


def test_a_build_that_fails_names_the_setting_and_leaves_the_plain_image(daytona, back_end, mirror, repo):
    daytona.builds_end, told = "failed", []
    commit = repo.commit({"go.mod": ""})
    back_end("daytona").open(mirror().source(commit), Environment(), None, WaitContext(tell=told.append)).close()
    assert "could not add Go" in told[0] and "FLEET_RLM_DAYTONA_IMAGE" in told[0]
    assert daytona.created[0].request["image"] not in daytona.dockerfiles


def test_the_users_own_image_is_left_alone_and_a_missing_program_names_the_setting(daytona, open_sandbox, repo):
    repo.commit({"package.json": "{}"})
    output = open_sandbox("daytona", daytona_image="theirs:1").run("no-such-program", timeout=60).output
    assert "command not found" in output and "FLEET_RLM_DAYTONA_IMAGE" in output and not daytona.dockerfiles


def test_an_interpreter_works_in_an_event_loop_and_its_sandbox_is_deleted_at_exit(daytona):
    """Fails if Python drops or reorders the private `threading._register_atexit`."""
    program = (
        "import asyncio\nfrom fleet_rlm.interpreters import DaytonaInterpreter\n"
        "async def main():\n    print((kept := DaytonaInterpreter()).execute('6 * 7'))\n    return kept\n"
        "kept = asyncio.run(main())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert (done.stdout.strip(), len(daytona.created), daytona.boxes) == ("42", 1, {})


def test_browsing_adds_nothing_to_a_volume(daytona):
    (folder := daytona.folder / daytona.volumes.setdefault("theirs", "vol_1")).mkdir(parents=True)
    assert Fleet(**DAYTONA).volume_files("theirs") == list(folder.iterdir()) == []
    assert daytona.created[0].request["volumes"][0]["read_only"]


def test_only_the_latest_history_is_sent(daytona, open_sandbox, repo, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.sandbox.daytona.transfer.DEPTH", 2)
    for number in range(3):
        repo.commit({"a": str(number)})
    assert open_sandbox("daytona").run("git fsck 2>&1 && git rev-list --count HEAD", timeout=60).output == "2\n"


def test_the_smoke_test_passes_every_step_and_doctor_suggests_daytona(daytona, cli, repo):
    checks = cli.json("daytona-smoke", "--repo", f"file://{repo.path}", "--ref", "main")["checks"]
    names = ["key", "create", "clone", "run", "interpreter", "volume", "delete"]
    assert [(check["name"], check["status"]) for check in checks] == [(name, "ok") for name in names]
    assert any("FLEET_RLM_SANDBOX=daytona" in check.message for check in Fleet().doctor(repo.path))


@pytest.mark.parametrize(
    ("env", "route", "step", "fix"),
    [
        ({"DAYTONA_API_KEY": ""}, "", "key", "DAYTONA_API_KEY is not set"),
        ({"DAYTONA_API_KEY": "dtn_wrong"}, "", "key", "refused the key"),
        ({"FLEET_RLM_DAYTONA_IMAGE": "missing:1"}, "", "create", "cannot pull missing:1"),
        ({}, "POST /volumes", "volume", "mount volumes"),
        ({}, "DELETE .*", "delete", "could not be deleted"),
    ],
)
def test_the_smoke_test_names_the_step_that_fails_and_its_fix(daytona, repo, monkeypatch, env, route, step, fix):
    def forbid(seen):
        if re.fullmatch(route, seen):
            raise Refusal(403, "FORBIDDEN")

    for name, value in env.items():
        monkeypatch.setenv(name, value)
    daytona.before = forbid
    *_, last = Fleet().daytona_smoke(repo.path)
    assert (last.name, last.status) == (step, "failed") and fix in last.message
    for id_ in list(daytona.boxes) if step == "delete" else ():
        daytona.delete(None, id_)


@pytest.mark.live
@pytest.mark.skipif(not os.environ.get("FLEET_RLM_TEST_DAYTONA"), reason="set FLEET_RLM_TEST_DAYTONA=1")
def test_the_real_service_passes_the_smoke_test_and_the_demo(repo):
    assert [check.status for check in Fleet().daytona_smoke(repo.path)] == ["ok"] * 7
    assert Fleet(sandbox="daytona").demo().status == "completed"
