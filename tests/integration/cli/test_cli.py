"""The program, as a user runs it."""

import json
import signal
import subprocess
import sys
import threading

import pytest
from support.model import KEY, Say, bash, call, submit
from support.repos import LIGHT, Repo, part
from support.waiting import processes_with, until

HONEST = bash(part("twice"))


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


def task(repo):
    return "run", "--task", "Add twice.", "--repo", repo.path, "--id", "m"


@pytest.mark.thorough
def test_the_demo_needs_no_key_and_sends_one_handoff_back(cli):
    result = cli.finish(cli.start("demo", "--json"))
    mission = json.loads(result.stdout)
    assert (result.returncode, mission["status"]) == (0, "completed") and "recording" in result.stderr
    events = cli.json("log", mission["id"])["events"]
    verdicts = [event["data"]["verdict"]["verdict"] for event in events if event["data"]["kind"] == "verdict"]
    assert sorted(verdicts) == ["accepted", "accepted", "rejected"]
    subprocess.run(["git", "merge", "-q", mission["branch"]], cwd=mission["repo"], check=True)
    subprocess.run([sys.executable, "-m", "unittest", "-q"], cwd=mission["repo"], check=True)


def test_a_run_shows_progress_then_how_to_take_the_result(cli, model, repo, tmp_path):
    model.play(Say(HONEST.calls, text="[bold]x[/nope] \x1b]0;title\x07\x1b[2J"), submit())
    result = cli(*task(repo))
    assert result.returncode == 0 and "merge fleet/m" in result.stdout and "2.2k tokens" in result.stdout
    assert "$ mkdir" in result.stderr and "[bold]x[/nope]" in result.stderr and "\x1b" not in result.stderr
    assert [mission["id"] for mission in cli.json("status")["missions"]] == ["m"]
    assert "completed" in cli("status").stdout
    assert "[exit 0]" in cli("log", "m", "--full").stdout and "[exit 0]" not in cli("log", "m").stdout
    assert "is in use" in cli(*task(repo)).stderr
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--repo", "."], "not a git repository"),
        (["--repo", "absent"], "no folder absent"),
        (["--repo", "empty"], "no commits"),
        (["--ref", "nope"], "no commit 'nope'"),
        (["--ref", "--all"], "no commit '--all'"),
        (["--skill", "backend-wroker"], "Did you mean 'backend-worker'"),
        (["--id", "../m"], "cannot be an id"),
        (["--id", "taken"], "in use"),
        (["--model", "gpt"], "provider/name"),
        (["--sandbox", "docker"], "'daytona' or 'none'"),
        (["--max-cost", "1"], "FLEET_RLM_INPUT_PRICE"),
        (["--max-cost", "nan"], "--max-cost"),
        (["--attempt-cost", "1"], "FLEET_RLM_INPUT_PRICE"),
        (["--workers", "0"], "FLEET_RLM_DATABASE_URL"),
        (["--workers", "101"], "100"),
        (["--push"], "URL"),
        (["--sandbox", "daytona"], "DAYTONA_API_KEY"),
        (["--context", "absent"], "no file or folder"),
        (["--repo", "ext::touch pwned"], "no URL that can be cloned"),
        (["--repo", "file:///no/such/repository"], "git clone failed"),
        (["--replay", "absent.jsonl"], "Cannot read"),
        (["--record", "no/such/file"], "folder that exists"),
        (["features.json"], "either"),
    ],
)
def test_bad_input_is_named_before_any_work(cli, model, repo, tmp_path, args, said):
    repo.git("init", "-q", tmp_path / "empty")
    repo.git("branch", "fleet/taken")
    result = cli(*task(repo), *args, "--json")
    assert result.returncode == 2 and said in result.stderr and said in json.loads(result.stdout)["error"]
    assert not model.seen


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize("during", ["a command", "a model call"])
@pytest.mark.thorough(after=1)
def test_a_stopped_run_leaves_no_process_and_resumes(cli, model, repo, tmp_path, token, number, code, during):
    hold = threading.Event()
    stuck = Say(
        bash(f"[ -e /tmp/first ] && sleep 600; : {token}-stuck").calls, hold=None if during == "a command" else hold
    )
    model.play(
        bash(f"{part('twice')}; git add -A; git commit -qam 'Add twice'; touch /tmp/first"),
        call("start_process", command=f"sleep 600; : {token}"),
        stuck,
    )
    child = cli.start(*task(repo))
    until(lambda: processes_with(f"{token}-stuck") if during == "a command" else len(model.seen) == 3)
    assert cli.json("status", "m")["status"] == "running" and cli("resume", "m").returncode == 2
    child.send_signal(number)
    assert child.wait(60) == code
    hold.set()
    until(lambda: not processes_with(token))
    assert cli.json("status", "m")["status"] == "waiting"

    model.play(submit())
    assert cli("resume", "m").returncode == 0
    assert len(model.seen[-1].results) == (3 if during == "a command" else 2) and "restarted" in model.seen[-1].last
    assert repo.git("log", "-1", "--format=%s", "fleet/m") == "Add twice" and len(repo.changed()) == 2
    assert not list((tmp_path / "state/work").iterdir())


@pytest.mark.thorough
def test_two_missions_share_a_new_home(cli, repo):
    runs = [cli.start("demo") for _ in range(2)]
    assert [run.communicate(timeout=300) and run.returncode for run in runs] == [0, 0]


def test_init_writes_what_it_finds_and_overwrites_nothing(cli, tmp_path):
    repo = Repo(tmp_path / "app", {"Makefile": "lint:\n\ttrue\n", "package.json": '{"scripts": {"test": "vitest"}}'})
    repo.write({".factory/library/architecture.md": "Mine."})
    assert cli.json("init", "--repo", repo.path)["kept"] == [".factory/library/architecture.md"]
    manifest = (repo.path / ".factory/services.yaml").read_text()
    assert "  install: npm install --no-package-lock\n  test: npm run test\n  lint: make lint\n" in manifest
    assert (repo.path / ".factory/library/architecture.md").read_text() == "Mine."


def test_doctor_tries_everything(cli, model, repo):
    model.play(call("ready", ok=True), Say(text="Done."))
    report = cli.json("doctor", "--repo", repo.path)
    assert [(check["name"], check["status"]) for check in report["checks"]] == [
        (name, "ok") for name in ("git", "model", "sandbox", "repository", "test")
    ]


def test_doctor_gives_each_fault_its_fix(cli, repo):
    repo.commit({".factory/services.yaml": "commands: {lint: no-such-tool}"})
    result = cli("doctor", "--repo", repo.path)
    assert result.returncode == 2
    assert all(fix in result.stdout + result.stderr for fix in ("FLEET_RLM_MODEL", "commands.lint", "commands.test"))


def test_help_imports_nothing_heavy():
    code = "import sys, fleet_rlm.cli.main; print(*{'dspy', 'pydantic', 'sqlalchemy', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_result_is_printed_as_text_or_as_json(cli):
    assert cli("gc", "--dry-run").stdout.startswith("Would remove 0 finished missions, 0 chats")
    assert cli.json("gc")["missions"] == []
    assert cli("volumes").stdout.startswith("No volumes yet.") and cli.json("volumes") == {"volumes": []}
