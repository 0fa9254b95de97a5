"""Refactoring projects, from `init` to the audit. The replies are model-written."""

import json
import os
import random
import shutil
import signal
import sys
import time
import venv

import pexpect
import pytest
from ruff import find_ruff_bin
from support.model import bash, call, respond, submit
from support.repos import Repo, append, put
from support.stored import FOLDER, restore_project
from support.waiting import processes_with, until

from fleet_rlm import Fleet
from fleet_rlm.domain.mission import Question

FILES = {
    "bench.py": "import json, os, score\nopen(os.environ['OUTPUT_DIR'] + '/o', 'w')\nprint(json.dumps({'a': score.A, 'b': score.B}))\n",
    "score.py": "from utils import two\nA = 25 * two()\nB = 70\n",
    "utils.py": "def two():\n    return 2\n",
    "net.py": "import torch\nimport blocks\nclass Net(torch.nn.Module): ...\n",
    "blocks.py": "x = 1\n",
    "old/<b>.py": "import old.plots\n",
    "old/plots.py": "x = 1\n",
}
DEAD = {name: FILES[name] for name in FILES if name not in ("net.py", "blocks.py")}


@pytest.fixture
def start(cli, tmp_path):
    def start_(*options, files=DEAD, benchmark="python3 bench.py"):
        repo = Repo(tmp_path / "my source", files)
        result = cli(
            "refactor", "init", "p", "--repo", repo.path, "--entry", "bench.py", "--benchmark", benchmark, *options
        )
        assert result.returncode == 0, result.stderr
        code = Repo.__new__(Repo)
        code.path, code.source = tmp_path / "p/stages/refactor/code", repo
        return code

    return start_


def stored(code, name):
    return json.loads((code.path.parent / name).read_text())


def results(state):
    return [tier["result"] for tier in state["run"]["steps"]["verify"]["tiers"]]


def test_dead_code_goes_without_a_model_and_a_model_file_only_with_consent(start, cli):
    code = start(files=FILES)
    assert cli("refactor", "run").returncode == 3 and not stored(code, "plan.json")["rounds"]
    state = cli.json("refactor", "run", "p", "--yes")
    assert results(state) == ["PASS", "skipped", "skipped", "skipped", "PASS"] and state["run"]["metrics"] == {
        "a": 50,
        "b": 70,
    }
    assert code.git("ls-files").split() == ["bench.py", "blocks.py", "net.py", "score.py", "utils.py"]
    launch = code.path.parent / state["run"]["steps"]["verify"]["tiers"][4]["launches"][0]
    assert (launch / "output/o").exists() and "old/plots.py" in (launch / "change.patch").read_text()
    assert "--allow net.py" in cli("refactor", "run", "--yes", "--target", "blocks.py").stderr
    assert cli.json("refactor", "run", "--yes", "--allow", "net.py")["current"]["files"] == 3
    assert "FLEET_RLM_MODEL" in cli("refactor", "run", "--yes").stderr and not code.source.git("status", "--porcelain")
    assert cli.json("refactor", "run", "--decide", "revert")["run"]["error"] == "It was given up on request."
    page = (code.path.parent / cli.json("refactor", "report")["path"]).read_text()
    assert "old/&lt;b&gt;.py" in page and "<b>.py" not in page and "given up" in page


def test_a_round_that_shifts_a_metric_is_reverted_and_the_rest_is_promoted(start, cli, model):
    code = start(files={path: FILES[path] for path in ("bench.py", "score.py", "utils.py")})
    inline = put("score.py", "A = 50\nB = 70")
    model.play(
        bash("rm utils.py"), submit(), bash(inline), submit(), submit(), bash(put("score.py", "A = 5\nB = 7")), submit()
    )
    assert cli("refactor", "run", "--yes").returncode == 0 and "dangling-import" in model.seen[2].last
    assert cli.json("refactor", "run", "--yes")["run"]["steps"]["commit_or_revert"]["action"] == "none"
    result = cli("refactor", "run", "--yes")
    assert (
        result.returncode == 1
        and "a: 5 against 50" in result.stdout
        and "A = 50" in (code.path / "score.py").read_text()
    )
    assert code.git("log", "-1", "--format=%s") == 'Revert "refactor round 3: simplify score.py"'
    assert [entry["status"] for entry in stored(code, "plan.json")["rounds"]] == ["pass", "pass", "failed"]
    assert cli.json("refactor", "run", "--yes", "--promote", "eval")["status"] == "done"
    assert stored(code, "../../project.json")["stages"]["eval"]["code_source"]["path"] == str(code.path)


def test_a_persons_edit_is_a_round_that_can_be_investigated_and_accepted(start, cli):
    code = start()
    code.sh(put("score.py", "A = float('nan')\nB = 0") + "; git commit -qam Mine")
    assert "cannot be accepted" in cli("refactor", "run", "--yes", "--decide", "accept").stderr
    assert cli("refactor", "run", "--decide", "investigate").returncode == 3
    assert stored(code, "history.json")["stack"] == [{"run_id": "round-001", "step": "verify"}]
    code.sh(put("score.py", "A = 50\nB = 60") + "; git commit -qa --amend --no-edit")
    assert cli.json("refactor", "run")["question"]["options"] == ["accept", "revert", "investigate"]
    run = cli.json("refactor", "run", "--decide", "accept")["run"]
    assert (run["status"], len(run["steps"]["ad_hoc"]), run["steps"]["compare"]["pass"]) == ("completed", 1, False)
    assert (
        stored(code, "plan.json")["modules"]["utils.py"].items()
        >= {"classification": "dead", "discovered_after_round": 1}.items()
    )


def test_training_code_is_judged_against_the_original_in_phase_2(start, cli, model):
    bench = "import json, os\nprint(json.dumps({'w': float(open('w').read()) if os.path.exists('w') else 10}))"
    files = {"bench.py": bench, "fit.py": "import sys\nopen('w', 'w').write(str(int(sys.argv[1]) * 1.0))"}
    start("--train", "python3 fit.py {steps}", files=files)
    model.play(submit(), bash("sed -i s/1.0/1.02/ fit.py"), submit())
    assert cli.json("refactor", "run", "--yes")["phase"] == 1
    assert "training steps" in cli.json("refactor", "run")["question"]["text"]
    compared = cli.json("refactor", "run", "--yes", "--train-steps", "10")["run"]["steps"]["compare"]
    assert (compared["pass"], compared["phase"], compared["training_steps"], compared["deltas"][0]["value"]) == (
        False,
        2,
        10,
        10.2,
    )


def test_a_setting_that_spoils_training_is_caught_in_phase_1(start, cli):
    bench = "import json, os\nprint(json.dumps({'w': float(open('w').read()) if os.path.exists('w') else 10}))"
    files = {"bench.py": bench, "fit.py": "open('w', 'w').write(open('rate').read())", "rate": "80"}
    start("--train", "python3 fit.py {steps}", files=files).sh("echo 8 > rate")
    assert "w: 8 against 80" in cli.json("refactor", "run", "--yes")["run"]["error"]


def test_the_cleanup_tidies_touched_files_but_keeps_an_import_with_a_side_effect(start, cli):
    code = start(files=DEAD | {"utils.py": "import old.plots\ndef two(): return 2\n", ".gitignore": ".venv"})
    venv.create(code.source.path / ".venv", symlinks=True)
    shutil.copy(find_ruff_bin(), code.source.path / ".venv/bin")
    code.sh("sed -i 's/25 . two()/(  50 )/' score.py; echo 'x=1' >> utils.py")
    assert cli.json("refactor", "run", "--yes")["run"]["steps"]["refactor"]["auto_cleanup"] == [
        "ruff check",
        "ruff format",
    ]
    assert (code.path / "score.py").read_text() == "A = 50\nB = 70\n"
    assert code.git("grep", "-hE", "plots|x = ", "utils.py") == "import old.plots\nx = 1"


def test_a_benchmark_outlives_a_kill_and_is_not_run_again(start, cli):
    seconds = f"90.{os.getpid()}"
    code = start("--metric", "a=50", benchmark=f"sleep {seconds}; python3 bench.py")
    child = cli.start("refactor", "run", "--yes")
    until(lambda: processes_with(f"sleep\0{seconds}"))
    assert "Another process" in cli("refactor", "run", "--yes").stderr
    child.kill()
    assert stored(code, "runs/round-001/run.json")["status"] == "running"
    again = cli.start("refactor", "run", "--yes")
    assert any("still running" in line for line in again.stderr)
    os.kill(processes_with(f"sleep\0{seconds}")[0], signal.SIGTERM)
    assert again.wait(60) == 0 and stored(code, "history.json")["stack"] == []


@pytest.mark.thorough
def test_kills_at_seeded_moments_leave_one_whole_round(start, cli):
    code, moments = start(), random.Random(8)
    for _ in range(12):
        child = (
            cli.start("refactor", "run", "--yes", "--target", "old")
            if not list(code.path.parent.glob("runs/*/run.json"))
            else cli.start("refactor", "run", "--yes")
        )
        child.stderr.readline() if list(code.path.parent.glob("runs/*/run.json")) else until(
            lambda: list(code.path.parent.glob("runs/*"))
        )
        time.sleep(moments.random() / 8)
        child.kill()
        child.wait()
        if cli.json("refactor", "status")["rounds"]:
            break
    else:
        assert cli("refactor", "run", "--yes").returncode == 0
    assert code.git("log", "--format=%s").splitlines() == ["refactor round 1: remove dead code in 2 files", "Change"]


def test_a_round_asks_a_question_as_a_mission_does_and_its_json_has_only_the_choice(start, tmp_path):
    start()
    asked = []
    state = Fleet().refactor.run(tmp_path / "p", on_choice=lambda choice, is_open: asked.append((choice, is_open())))
    assert state.status == "waiting" and asked == [(state.question, True)] and isinstance(state.question, Question)
    assert list(state.model_dump()["question"]) == ["text", "flag", "safe", "options"]


def test_in_a_terminal_it_asks_one_question_at_a_time(start, tmp_path):
    code = start(files=FILES)
    with pexpect.spawn(sys.executable, ["-m", "fleet_rlm", "refactor", "run"], cwd=tmp_path, timeout=60) as terminal:
        for question, answer in (("net.py defines a model", ""), ("Proceed with these", "old/'<b>.py'")):
            terminal.expect(f"(?s){question}.*Enter alone.*>")
            terminal.sendline(answer)
        terminal.expect("Round 1 passed")
    assert [path.name for path in (code.path / "old").iterdir()] == ["plots.py"]


def test_bad_input_and_broken_files_name_the_cause(start, cli, tmp_path):
    code = start()
    init = "refactor", "init", "q", "--repo", code.source.path, "--entry", "bench.py", "--benchmark"
    for options, cause in [
        (["echo no; exit 3"], "exited 3:\nno"),
        (["echo done"], "JSON object"),
        (["echo '{\"a\": NaN}'"], "a is no finite number"),
        (["true", "--entry", "none.py"], "none.py is no committed"),
        (["true", "--metric", "a=nan"], "finite"),
        (["true", "--tolerance", "wide"], "no number"),
    ]:
        assert cause in cli(*init, *options).stderr and not (tmp_path / "q").exists()
    for name, text, cause in [
        ("config.json", '{\n"benchmark": 1}', "config.json, line 2: benchmark"),
        ("plan.json", "{,}x", "plan.json, line 1"),
        ("history.json", '{"format": 2}', "upgrade"),
    ]:
        whole = (file := code.path.parent / name).read_text()
        file.write_text(text)
        assert cause in cli("refactor", "run", "--yes").stderr
        file.unlink()
        assert f"{name} is missing" in cli("refactor", "run", "--yes").stderr
        file.write_text(whole)
    assert code.git("log", "--format=%s") == "Change"


def test_in_a_mission_a_round_lands_or_hands_off_failure(start, model, tmp_path, cli):
    repo = start().source
    features = [{"id": name, "description": "A round.", "skillName": "refactor-run", "project": "p"} for name in "ab"]
    (tmp_path / "features.json").write_text(json.dumps(features))
    model.play(bash(append("utils.py", "two = lambda: 3")), submit())
    mission = Fleet().run(tmp_path / "features.json", repo=repo.path, id="m")
    assert repo.changed() == ["old/<b>.py", "old/plots.py"] and len(model.seen) == 2 and mission.usage.tokens
    assert (mission.features[1].handoff.success_state, cli.json("refactor", "status")["rounds"]) == ("failure", 2)
    assert "needs `project`" in cli("run", "features.json", "--repo", Repo(tmp_path / "other").path).stderr


def test_rounds_are_signed_and_carry_lfs_objects_to_the_branch(cli, model, tmp_path):
    repo, files = Repo(tmp_path / "source", {}), {name: FILES[name] for name in ("bench.py", "score.py", "utils.py")}
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit(files | {".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old"})
    repo.sh("ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config commit.gpgSign true")
    repo.git("config", "user.signingKey", str(tmp_path / "key"))
    cli("refactor", "init", "p", "--repo", repo.path, "--entry", "bench.py", "--benchmark", "python3 bench.py")
    model.play(bash("sed s/old/new/ old.bin > new.bin; echo '# Two.' >> utils.py"), submit())
    feature = {"id": "a", "description": "A round.", "skillName": "refactor-run", "project": str(tmp_path / "p")}
    assert Fleet().run([feature], repo=repo.path, id="m").status == "completed"
    assert repo.git("cat-file", "--filters", "fleet/m:new.bin") == "new" != repo.git("show", "fleet/m:new.bin")

    code = tmp_path / "p/stages/refactor/code"
    assert (code / "new.bin").read_text() == "new" and "gpgsig" in repo.git("-C", code, "cat-file", "commit", "HEAD")
    (code / "score.py").write_text("A = 0\nB = 0\n")
    cli("refactor", "run", "p", "--yes", "--decide", "revert")
    log = repo.git("-C", code, "log", "-2", "--format=raw")
    assert log.count("gpgsig") == 2 and "Revert" in log and not repo.git("-C", code, "status", "--porcelain")


def test_a_chat_starts_a_round(start, model, tmp_path):
    repo = start().source
    spec = {"id": "a", "description": "A round.", "skillName": "refactor-run", "project": str(tmp_path / "p")}
    model.play(call("start_mission", features=[spec]), respond("Started."))
    with Fleet() as fleet, fleet.chat(repo.path) as chat:
        chat.send("Run a round.")
        assert fleet.wait(fleet.missions()[0].id).status == "completed"


@pytest.mark.parametrize("file", sorted(FOLDER.glob("refactor-*.json")), ids=lambda path: path.stem)
def test_a_project_of_every_format_goes_on(file, cli, tmp_path):
    code = restore_project(file, tmp_path / "p")
    state = cli.json("refactor", "run", "p", "--yes")
    assert (state["status"], state["rounds"]) == ("failed", 2) and "50" in code.git("show", "HEAD:bench.py")
    assert "old.py" in Fleet().refactor.report(tmp_path / "p").read_text()


def test_what_follows_from_a_round_is_built_by_an_ordinary_worker(start, model, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_REVIEW", "on")
    fault = {"feature": "a", "problem": "Wrong.", "evidence": "x"}
    replies = {
        "reviewer": call("submit", summary="Looked.", faults=[fault]),
        "tester": call("submit", summary="Looked.", trials=[{"item": "a/1", "result": "untested", "observed": "No."}]),
    }
    model.refuse = lambda seen: replies.get(seen.role)
    model.feature("fix-a", call("ask_user", question="Really?"))
    spec = {"id": "a", "description": "A round.", "skillName": "refactor-run", "project": str(tmp_path / "p")}
    assert [question.feature for question in Fleet().run([spec], repo=start().source.path).questions] == ["fix-a"]


def test_a_mini_run_on_staged_data_is_held_against_the_original_and_not_the_targets(start, cli, tmp_path):
    bench = "import argparse, json, os, score\nargparse.ArgumentParser().parse_known_args()\n"
    bench += "n = len(open(os.environ['DATA_DIR'] + '/data').read())\nprint(json.dumps({'a': score.A * n}))\n"
    (tmp_path / "data").write_text("12")
    options = "--metric", "a=7", "--mini", "python3 bench.py mini", "--context", tmp_path / "data"
    start(*options, files={"bench.py": bench, "score.py": "A = 50\n"}).sh("echo A = 40 > score.py")
    result = cli("refactor", "run", "--yes")
    assert "bench.py --help" in result.stderr and "Tier 3: a: 80 against 100" in result.stdout


def test_the_plan_learns_of_simplifications_and_duplicates_after_a_round(start, cli):
    code, body = start(), "(x):\n" + "    x = x.a(x.b[1], x.c + 2)\n" * 6 + "    return x\n"
    (code.path / "utils.py").write_text(f"def two(unused=0):\n    return 2\ndef f{body}def g{body}")
    assert cli("refactor", "run", "--yes").returncode == 0
    plan = stored(code, "plan.json")
    assert "two does not use unused" in str(plan["modules"]["utils.py"]["findings"])
    assert plan["analysis"]["duplicate_groups"] == [["utils.py:3 f", "utils.py:11 g"]]


def test_in_a_terminal_one_of_the_recent_projects_is_picked(start, cli, tmp_path):
    options = "--repo", start().source.path, "--entry", "bench.py", "--benchmark", "true", "--metric", "other=1"
    cli("refactor", "init", "q", *options)
    assert "Name the project" in cli("refactor", "run", "--yes").stderr
    with pexpect.spawn(sys.executable, ["-m", "fleet_rlm", "refactor", "status"], cwd=tmp_path, timeout=60) as terminal:
        terminal.expect(r"(?s)1\. \S*/q.*2\. \S*/p.*Enter alone.*>")
        terminal.sendline("2")
        terminal.expect("a 50, b 70")
