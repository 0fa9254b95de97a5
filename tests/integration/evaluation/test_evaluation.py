"""`eval mine`, `eval` and `optimize`. The replies are model-written, so nothing here is a success rate."""

import json
import re
import socket
import subprocess

import dspy
import pytest
from dspy.utils.callback import BaseCallback
from support import agents
from support.model import Fail, bash, call, held, submit
from support.repos import LIGHT, Repo, part, put, unit_test
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.formats.skills import parse_skill
from fleet_rlm.formats.swe_bench import read_tasks
from fleet_rlm.runtime.settings import config_folder

SKILL = "---\nname: ours\ndescription: Ours.\nlicense: MIT\n---\n\nBuild it.\n"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


def history(repo, names):
    for name in names:
        repo.sh(f"{part(name)} && git add -A && git commit -qm 'Add {name}.'")


def tasks_of(repo, file, names):
    """As `eval mine` writes them, in no time."""
    history(repo, names)
    lines = []
    for back, name in enumerate(reversed(names)):
        code, tests = (repo.git("show", "--format=", f"HEAD~{back}", "--", path) for path in (f"{name}.py", "test_*"))
        task = {"instance_id": name, "base_commit": repo.git("rev-parse", f"HEAD~{back + 1}"), "patch": code}
        task |= {
            "test_patch": tests,
            "problem_statement": f"Add {name}.",
            "FAIL_TO_PASS": [f"test_{name} (test_{name}.Test)"],
        }
        lines.append(json.dumps(task | {"PASS_TO_PASS": '["test_base", "test_that_is_not_here"]'}))
    file.write_text("\r\n".join(reversed(lines)), "utf-8-sig")
    return file


def test_mined_tasks_are_the_commits_that_turn_a_test_green(cli, repo, tmp_path):
    history(repo, "a")
    repo.commit({"README": "Words."})
    repo.sh(f"{put('b.py', 'B = 1')} && {unit_test('green', 'True')} && git add -A && git commit -qm Green")
    repo.write({"c.py": b"# coding: latin-1\n# \xe9\ndef twice(n):\n    return 2 * n\ndef other(): ...\n"})
    test = unit_test("c", "__import__('c').twice(2) == 4")
    repo.sh(f"{test} && git add -A && git commit -qm 'Add c' -m 'Signed-off-by: The User'")
    mined = cli.json("eval", "mine", "--repo", repo.path)
    assert mined["skipped"] == {"no test changed": 1, "no test turns green": 1}
    last, first = read_tasks(tmp_path / "tasks.jsonl")
    assert last.problem_statement == "Add c\n\nThe change must provide:\n- `twice(n)` in c.py"
    assert (first.fail_to_pass, first.pass_to_pass) == (
        ("test_a.py::Test::test_a",),
        ("test_base.py::Test::test_base",),
    )
    repo.git("checkout", "-q", last.base_commit)
    for patch in (last.patch, last.test_patch):
        subprocess.run(["git", "apply", "--index"], input=patch, text=True, cwd=repo.path, check=True)
    assert not repo.git("diff", "main")
    (tmp_path / "tasks.jsonl").write_text((tmp_path / "tasks.jsonl").read_text().splitlines(keepends=True)[0])
    assert cli.json("eval", "mine", "--repo", repo.path, "--ref", "main")["tasks"] == mined["tasks"]


def test_workers_see_no_future_and_are_scored_by_hidden_tests(cli, model, repo, tmp_path):
    file = tasks_of(repo, tmp_path / "t.jsonl", "abcd")
    repo.git("tag", "later")
    refs, tip = repo.git("for-each-ref"), repo.git("rev-parse", "HEAD")
    file.write_text(file.read_text().replace("test_d (test_d.Test)", "test_unknown"))
    look = f"ls; git log --all --format=%s; git tag; git cat-file -t {tip}; cat {file}; ls /home/daytona/memory"
    lie = submit(tests={"added": [{"file": "test_none.py"}]})
    model.feature("a", bash(look), call("ask_user", question="How?"), bash(put("a.py", "VALUE = 1")), lie, submit())
    expects_the_wrong_value = unit_test("b", "__import__('b').VALUE == 2")
    model.feature("b", bash(f"{put('b.py', 'VALUE = 2')}; {expects_the_wrong_value}"), submit())
    model.feature("c", bash(put("c.py", "VALUE = 1")), submit(successState="failure"))
    model.feature("d", bash(put("d.py", "VALUE = 1")), submit())
    (score,) = cli.json("eval", file, "--repo", repo.path)["scores"]
    seen = model.asked("a", 2)[0].results
    assert not re.search(r"test_a|Add a|later|^commit$|VALUE|buffers", seen[0], re.MULTILINE) and "Nobody" in seen[1]
    assert [trial["status"] for trial in score["trials"]] == ["resolved", "unresolved", "unresolved", "ungraded"]
    assert [trial["score"] for trial in score["trials"]] == [0.9, 0, 0.1, 0]
    wanted = {"graded": 3, "resolved": 1, "false_claims_caught": 1, "wrongly_accepted": 1, "interval": [0.0615, 0.7923]}
    assert {name: score[name] for name in wanted} == wanted and score["usage"]["input_tokens"] == 1000 * len(model.seen)
    assert (repo.git("for-each-ref"), Fleet().missions()) == (refs, [])

    calls, text = len(model.seen), cli("eval", file, "--repo", repo.path).stdout
    assert "1 of 3, 33%" in text and "1 ungraded" in text and len(model.seen) == calls
    with open(score["predictions"]) as lines:  # noqa: PTH123
        predictions = list(map(json.loads, lines))
    assert [(prediction["instance_id"], bool(prediction["model_patch"])) for prediction in predictions] == list(
        zip("abcd", [1, 1, 0, 1], strict=True)
    )
    repo.git("checkout", "-q", "HEAD~4")
    subprocess.run(["git", "apply"], input=predictions[0]["model_patch"], text=True, cwd=repo.path, check=True)
    assert (repo.path / "a.py").read_text() == "VALUE = 1\n" and "/" not in predictions[0]["model_name_or_path"]


@pytest.mark.thorough
def test_a_budget_an_outage_and_a_kill_cost_no_finished_step(cli, model, repo, tmp_path):
    gate, file = held(), tasks_of(repo, tmp_path / "t.jsonl", "a")
    model.feature("a", bash("echo 1 >> n"), bash("echo 2 >> n; sleep 1"), gate, bash(part("a")), submit())
    command = "eval", file, "--repo", repo.path
    paused = cli(*command, "--max-tokens", 2000)
    assert paused.returncode == 3 and "1 to do" in paused.stdout and "used 2.2k tokens" in paused.stdout
    assert len(model.seen) == 2 and not repo.git("for-each-ref", "refs/heads/fleet")
    model.refuse = lambda _: Fail(401)
    assert "the same command goes on" in cli(*command).stderr
    model.refuse, calls = lambda _: None, len(model.seen)
    child = cli.start(*command)
    until(lambda: len(model.seen) > calls)
    assert "Another process" in cli(*command).stderr
    child.kill()
    child.wait()
    gate.hold.set()
    (score,) = cli.json(*command)["scores"]
    assert score["resolved"] == 1 and len(model.asked("a", 0)) == len(model.asked("a", 1)) == 1


@pytest.mark.thorough
def test_skills_and_models_stand_side_by_side(model, repo, tmp_path):
    (skill := tmp_path / "mine.md").write_text("Say the word.")

    def mind(seen):
        is_able = "Say the word." in seen.text and seen.body["model"] == "strong"
        return submit() if seen.step else bash(put("a.py", f"VALUE = {int(is_able)}"))

    model.mind = mind
    options = {"skills": ["backend-worker", str(skill)], "models": ["openai/weak", "openai/strong"]}
    result = Fleet().eval.run(tasks_of(repo, tmp_path / "t.jsonl", "a"), repos=[repo.path], **options)
    assert [score.resolved for score in result.scores] == [0, 0, 0, 1] and len(
        {score.predictions for score in result.scores}
    ) == 4


def test_callbacks_see_the_model_calls_of_trials(model, repo, tmp_path):
    calls = []

    class Counter(BaseCallback):
        def on_lm_start(self, call_id, instance, inputs):
            calls.append(call_id)

    model.mind = lambda _: submit(successState="failure")
    with dspy.context(callbacks=[Counter()]):
        Fleet().eval.run(tasks_of(repo, tmp_path / "t.jsonl", "ab"), repos=[repo.path])
    assert len(calls) == len(model.seen) == 2


def test_trials_need_no_temporal_where_missions_use_one(model, repo, tmp_path, postgres):
    model.mind = lambda _: submit(successState="failure")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        fleet = Fleet(temporal_address=f"127.0.0.1:{not_listening.getsockname()[1]}")
        fleet.eval.run(tasks_of(repo, tmp_path / "t.jsonl", "a"), repos=[repo.path])
    assert len(model.seen) == 1


def test_many_workers_overshoot_a_budget_by_no_more_than_one_would(model, repo, tmp_path):
    model.mind = lambda seen: bash(f"echo {seen.step}")
    result = Fleet().eval.run(tasks_of(repo, tmp_path / "t.jsonl", "abc"), repos=[repo.path], max_tokens=5000)
    assert (result.status, result.usage.tokens, len(model.seen)) == ("waiting", 5500, 5)


@pytest.mark.thorough
def test_a_worker_s_own_tests_are_set_aside_and_a_task_with_no_patch_is_checked_too(model, repo, tmp_path):
    file = tasks_of(repo, tmp_path / "t.jsonl", "ab")
    first, second = (json.loads(line) | {"patch": None} for line in file.read_text("utf-8-sig").splitlines())
    file.write_text("\n".join(json.dumps(task, indent=2) for task in (first, second | {"FAIL_TO_PASS": ["test_base"]})))
    clash = put("test_0.py", "import os\nif os.path.exists('test_a.py'):\n    os._exit(1)")
    model.mind = lambda seen: (
        submit() if seen.step else bash(f"{put(f'{seen.feature}.py', 'VALUE = 1')}; {clash * (seen.feature == 'a')}")
    )
    (score,) = Fleet().eval.run(file, repos=[repo.path]).scores
    assert [trial.status for trial in score.trials] == ["resolved", "ungraded"]


def test_an_old_failure_that_ends_the_test_command_hides_no_hidden_test(model, repo, tmp_path):
    gate = "commands:\n  test: python3 -m unittest old && python3 -m unittest\n"
    repo.commit({".factory/services.yaml": gate, "old.py": LIGHT["test_base.py"].replace("True", "False")})
    model.feature("a", bash(put("a.py", "VALUE = 1")), submit())
    (score,) = Fleet().eval.run(tasks_of(repo, tmp_path / "t.jsonl", "a"), repos=[repo.path]).scores
    assert [(trial.status, trial.reason) for trial in score.trials] == [("resolved", "")]


def tuned(model, helps):
    """A worker that succeeds if its skill holds the hint and the hint `helps` on its task."""

    def mind(seen):
        if "You improve" in seen.body["messages"][0]["content"]:
            return call("submit", procedure="Build it.\n\nSet VALUE to 1.")
        is_able = "Set VALUE to 1." in seen.text and helps(seen.feature)
        return submit() if seen.step else bash(put(f"{seen.feature}.py", f"VALUE = {int(is_able)}"))

    model.mind = mind


def test_gepa_writes_a_better_skill_beside_the_old_and_retraces_its_path(cli, model, repo, tmp_path):
    file = tasks_of(repo, tmp_path / "tasks.jsonl", "abcdef")
    repo.commit({".claude/skills/ours/SKILL.md": SKILL, ".claude/skills/ours/notes.md": "Notes."})
    tuned(model, lambda _: True)
    command = "optimize", "ours", "--repo", repo.path, "--max-trials", 20
    result = cli.json(*command)
    assert (result["old"]["resolved"], result["new"]["resolved"], result["is_better"]) == (0, 2, True)
    assert "could well be chance" in result["conclusion"] and "+Set VALUE to 1." in result["diff"]
    (request,) = [seen.last for seen in model.seen if "You improve" in seen.text]
    assert "hidden test did not pass" in request and not any(f"Add {task}." in request for task in result["held_out"])
    folder = repo.path / ".claude/skills"
    assert (folder / "ours-tuned/SKILL.md").read_text() == SKILL.replace("ours", "ours-tuned") + "\nSet VALUE to 1.\n"
    assert (folder / "ours/SKILL.md").read_text() == SKILL and (folder / "ours-tuned/notes.md").exists()
    assert "scores 1.00" in (folder / "ours-tuned.diff").read_text()
    calls, again = len(model.seen), cli(*command)
    assert "A gain" in again.stdout and "%|" not in again.stdout + again.stderr and len(model.seen) == calls
    assert len(list(folder.iterdir())) == 3 and len(read_tasks(file)) == len(result["trained_on"]) + 2


@pytest.mark.thorough
@pytest.mark.parametrize("overfits", [True, False])
def test_it_says_when_there_is_no_gain(overfits, model, repo, tmp_path):
    file, optimize = tasks_of(repo, tmp_path / "t.jsonl", "abcdef"), Fleet().eval.optimize
    tuned(model, lambda _: False)
    with pytest.raises(FleetError, match="up to 12 trials"):
        optimize("backend-worker", file, repos=[repo.path], max_trials=11)
    paused = optimize("backend-worker", file, repos=[repo.path], max_tokens=1000)
    assert paused.status == "waiting"
    assert "One round needs" in optimize("backend-worker", file, repos=[repo.path], max_tokens=12_000).conclusion
    tuned(model, lambda task: overfits and task not in paused.held_out)
    result = optimize("backend-worker", file, repos=[repo.path], max_trials=12)
    assert result.conclusion.startswith("No gain") and not result.is_better and result.proposals == 1
    assert result.file == (config_folder() / "skills/backend-worker-tuned/SKILL.md" if overfits else None)
    assert not overfits or parse_skill(result.file.read_text(), "", "").name in [
        skill.name for skill in Fleet().skills()
    ]


def test_bad_input_is_refused_before_any_call(cli, model, repo, tmp_path):
    good = tasks_of(repo, tmp_path / "t.jsonl", "a")
    line = good.read_text("utf-8-sig")
    for text, options, said in [
        ("", [], "holds no task"),
        (f"{line}\n{{", [], "line 2: this is not JSON"),
        (f"{line}\n{line}", [], "used twice"),
        (line.replace('"base_commit": "', '"base_commit": "--'), [], "base_commit"),
        (re.sub(r'"base_commit": "\w+"', '"base_commit": "abcdef123"', line), [], "No repository has abcdef123"),
        (line, ["--skill", "nope"], "no skill 'nope'"),
        (line, ["--max-cost", "1"], "price of openai/stand-in is unknown"),
        (line, ["--out", repo.path], "holds something else"),
    ]:
        (file := tmp_path / "bad.jsonl").write_text(text)
        result = cli("eval", file, "--repo", repo.path, *options)
        assert result.returncode == 2 and said in result.stderr
    assert "Only 1 task" in cli("optimize", "backend-worker", "--tasks", good, "--repo", repo.path).stderr
    assert not model.seen


@pytest.mark.thorough
def test_agents_stand_side_by_side(cli, model, repo, tmp_path):
    def mind(seen):
        if "fleet_submit" in seen.text:
            return [bash(part("a")), agents.hand_in()][seen.step]
        return submit(successState="failure")

    agents.configure()
    model.mind, file = mind, tasks_of(repo, tmp_path / "t.jsonl", "a")
    command = "eval", file, "--repo", repo.path, "--agent", "react", "--agent", "small"
    scores = cli.json(*command)["scores"]
    assert [(score["agent"], score["resolved"]) for score in scores] == [("react", 0), ("small", 1)]
    assert scores[0]["predictions"] != scores[1]["predictions"] and "small" in cli(*command).stdout
