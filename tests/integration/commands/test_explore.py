"""`init --explore`, and the manifest that is kept in the home."""

import json
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.model import bash, call, held, submit
from support.repos import LIGHT, Repo, part
from support.waiting import until

from fleet_rlm import Fleet
from fleet_rlm.formats.manifest import parse_commands

MANIFEST = ".factory/services.yaml"
TEST = """import os
import unittest


class Test(unittest.TestCase):
    def test_served(self):
        assert open("built.local").read() and open(os.environ["TMPDIR"] + "/served").read() == "plain\\n"
"""
FILES = {
    ".gitignore": "*.local\n.venv\n",
    "test_base.py": LIGHT["test_base.py"],
    "test_served.py": TEST,
    "e2e/test_browser.py": LIGHT["test_base.py"],
}
GOOD = """commands:
  install: echo built > built.local
  test: python3 -m unittest
services:
  db: {start: 'echo $MODE > $TMPDIR/served', healthcheck: 'test -s $TMPDIR/served'}
env: {MODE: plain}
"""
DONE = submit(whatWasLeftUndone="e2e needs a browser.")


def write(text):
    return call("write_file", path=MANIFEST, content=text)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", FILES)


def test_a_manifest_goes_back_until_it_is_proven_and_waits_to_be_adopted(cli, repo, model):
    repo.write({".venv/mine": ""})  # The checkout's own environment proves nothing, and is in the worker's way.
    reach = f"exec 3<> /dev/tcp/127.0.0.1/{urlsplit(model.url).port}"
    model.play(
        *(bash(f"mkdir .venv && {reach}"), write(f"{GOOD}knownFailures: [e2e]\n"), DONE),
        *(write(GOOD.replace("echo built > built.local", "echo no such package; false")), DONE),
        *(write(GOOD.replace("echo $MODE > $TMPDIR/served", "echo no such server; false")), DONE),
        *(write(GOOD), call("run_offline", command=f"cat $TMPDIR/served; {reach}"), DONE),
    )
    result = cli("init", "--explore", "--repo", repo.path, "--json")
    assert result.returncode == 3, result.stderr
    assert "How that fared" in model.seen[0].assignment and "cannot run here" in model.seen[0].assignment
    told = model.seen[-1].results
    assert told[0] == "[exit 0]" and "Only the user" in told[2] and "no such package" in told[4]
    assert "db did not start" in told[6] and "no such server" in told[6] and "test_served.py cannot run" in told[6]
    assert told[8].startswith("plain") and "It exited 1" in told[8]
    found = json.loads(result.stdout)
    counts = {"tests_passed": 2, "tests_heard": 2, "test_files": 3, "unheard_files": ["e2e/test_browser.py"]}
    assert found["ok"] and found["adopted"] is None and counts.items() <= found["proof"].items()
    assert f"fleet-rlm init --repo '{repo.path}' --adopt" in result.stderr
    assert not repo.git("status", "--porcelain") and not Path(found["draft"]).with_name("services.yaml").exists()

    kept = Path(next(iter(cli.json("init", "--repo", repo.path, "--home")["written"])))
    repo.write({MANIFEST: "# Mine."})
    assert cli("init", "--repo", repo.path, "--adopt").returncode == 0
    assert (repo.path / MANIFEST).read_text() == GOOD and not kept.exists()
    assert "# Mine." in [file.read_text() for file in kept.parent.iterdir()]
    assert "There is no draft" in cli("init", "--repo", repo.path, "--adopt").stderr


def test_a_flag_adopts_only_what_is_proven(cli, repo, model):
    model.play(write("commands: {test: 'true'}"), *[DONE] * 4)
    result = cli("init", "--explore", "--repo", repo.path, "--adopt")
    assert result.returncode == 1 and "no test was heard" in result.stdout and not repo.git("status", "--porcelain")


def test_at_a_limit_what_was_written_is_still_proven(cli, repo, model):
    model.play(write(GOOD), submit())
    found = cli.json("init", "--explore", "--repo", repo.path, "--home", "--max-steps", 2)
    assert found["ok"] and not found["summary"] and Path(found["adopted"]).read_text() == GOOD


def test_a_worker_that_gives_up_says_why(cli, repo, model):
    model.play(submit(successState="failure", whatWasLeftUndone="It needs --env TOKEN."))
    result = cli("init", "--explore", "--repo", repo.path)
    assert result.returncode == 2 and "There is no manifest" in result.stderr and "--env TOKEN" in result.stderr


def test_ctrl_c_keeps_the_draft(cli, repo, model, tmp_path):
    model.play(write(GOOD), call("run_offline", command="true"), last := held())
    child = cli.start("init", "--explore", "--repo", repo.path)
    until(lambda: len(model.seen) == 3)
    child.send_signal(signal.SIGINT)
    result = cli.finish(child)
    last.hold.set()
    (draft,) = (tmp_path / "state/manifests").glob("*/*")
    assert result.returncode == 130 and str(draft) in result.stderr and draft.read_text() == GOOD
    assert not list((tmp_path / "state/work").iterdir())


def test_plain_init_writes_one_command_for_the_gates_of_several_projects(tmp_path):
    files = {"api/go.mod": "module api\n", "api/a_test.go": "package api\n", "core/Cargo.toml": "[package]\n"}
    repo = Repo(tmp_path / "two", files | {"core/src/lib.rs": "#[test]\nfn works() {}\n"})
    Fleet().init(repo.path)
    command = parse_commands((repo.path / MANIFEST).read_text())["test"]
    assert "cd api && go test" in command and "cd core && cargo test" in command


def test_a_manifest_in_the_home_wins_is_named_and_is_pinned_for_a_mission(cli, repo, model):
    repo.commit({MANIFEST: "commands: {test: 'false'}"})
    (kept,) = map(Path, Fleet().init(repo.path, home=True))
    kept.write_bytes(b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode())
    repo.sh(part("g"))
    judged = cli("verify", "--repo", repo.path)
    assert judged.returncode == 0 and str(kept) in judged.stderr
    assert str(kept) in cli("init", "--repo", repo.path).stdout

    model.play(bash(part("f")), bash("true"), bash("true"), submit())
    begun = cli("run", "--task", "Add.", "--repo", repo.path, "--id", "m", "--max-total-steps", 1)
    assert begun.returncode == 3 and str(kept) in begun.stderr
    kept.write_text("commands: {test: 'false'}")
    checks = {check["name"]: check["message"] for check in cli.json("doctor", "--repo", repo.path)["checks"]}
    assert str(kept) in checks["manifest"] and str(kept) in checks["test"] and MANIFEST not in checks["test"]
    kept.write_text("commands: [")
    assert str(kept) in cli("verify", "--repo", repo.path).stderr
    assert Fleet().resume("m", max_total_steps=9).status == "completed"
