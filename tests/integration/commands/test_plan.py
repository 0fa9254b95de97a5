"""From a goal, a Markdown plan or a mission folder to a mission."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest
from support.model import bash, call, held, submit
from support.repos import LIGHT, Repo, part
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.commands import plan_checkpoints

CONTRACT = [{"id": "VAL-A-001", "title": "a can be imported"}]
GOOD = {"id": "a", "description": "Add a.", "skillName": "backend-worker", "milestone": "one", "dependsOn": []}
GOOD |= {"kind": "feature", "fulfills": ["VAL-A-001"], "acceptance": ["python3 -c 'import a'"]}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


def planned(*features):
    return call("submit", mission="# Add a", contract=CONTRACT, features=list(features))


def test_a_plan_is_checked_by_running_it_and_then_runs(model, repo, tmp_path):
    bad = GOOD | {"id": "b", "dependsOn": ["b"], "acceptance": ["test -e test_base.py", "if"]}
    model.play(
        bash(part("a")), call("ask_user", question="Which?"), planned(GOOD, bad), planned(GOOD | {"offLimits": ["*"]})
    )
    draft = Fleet(on_question=lambda question, _: f"Not {question.text}").plan("Add a.", repo=repo.path)
    _, answer, refusal = model.seen[-1].results
    assert answer == "Not Which?" and not draft.problems and not repo.git("status", "--porcelain")
    assert all(
        problem in refusal
        for problem in ("wait for each other", "fulfills of 2", "passes before the work", "no shell command")
    )
    assert {file.name for file in draft.folder.iterdir()} == {
        "features.json",
        "mission.md",
        "validation-contract.md",
        "planned.json",
    }
    model.play(bash(part("a")), submit())
    assert Fleet().run(draft.folder, repo=repo.path).status == "completed"
    assert "a can be imported" in model.seen[-1].assignment and "import a" not in model.seen[-1].assignment


@pytest.mark.parametrize(("given", "kind"), [({}, "feature"), ({"kind": "any"}, "any")])
def test_a_planned_feature_must_prove_itself_unless_the_planner_says_otherwise(model, repo, given, kind):
    model.play(planned({key: value for key, value in GOOD.items() if key != "kind"} | given))
    draft = Fleet().plan("Add a.", repo=repo.path)
    assert (draft.features[0].kind, draft.problems) == (kind, ())


def test_the_command_for_later_keeps_the_missions_flags_and_not_the_planners(cli, model, repo):
    model.play(planned(GOOD))
    typed = "--id", "later", "--sandbox", "local", "--max-tokens", "90000"
    assert cli("run", "--goal", "Add a.", "--repo", repo.path, *typed).stdout.rstrip().endswith(" ".join(typed))
    model.play(planned(GOOD))
    assert cli("plan", "Add b.", "--repo", repo.path, *typed[2:]).stdout.rstrip().endswith("--sandbox local")


def test_a_goal_runs_only_with_approval_and_a_faulty_plan_is_kept(cli, model, repo):
    goal = "run", "--goal", "Add a.", "--repo", repo.path
    model.play(planned(GOOD))
    result = cli(*goal)
    assert result.returncode == 3 and "fleet-rlm run" in result.stdout
    model.play(*[planned(GOOD | {"fulfills": []})] * 4)
    assert "fulfills of 0" in cli.json(*goal, "--yes")["problems"][0] and not Fleet().missions()
    model.play(planned(GOOD), bash(part("a")), submit())
    assert cli.json(*goal, "--yes")["status"] == "completed"
    assert "in the way" in cli("plan", "Add a.", "--repo", repo.path, "--out", repo.path).stderr
    calls = len(model.seen)
    assert "in use" in cli(*goal, "--id", Fleet().missions()[0].id).stderr
    assert "Cannot read" in cli("plan", "plann.md", "--repo", repo.path).stderr and len(model.seen) == calls


def test_a_serial_markdown_plan_gets_its_dependencies(cli, model, repo, tmp_path):
    (tmp_path / "plan.md").write_text(
        "# Plan\n\n" + "".join(f"### Task {n}: Part {n}\n\nDo it.\n\n" for n in (1, 2, 3))
    )
    one, two, three = (spec["id"] for spec in cli.json("inspect", "plan.md")["features"])
    needs = [{"id": one, "dependsOn": []}, {"id": two, "dependsOn": []}, {"id": three, "dependsOn": [one, two]}]
    model.play(call("submit", dependencies=needs[:2]), call("submit", dependencies=needs))
    assert cli("plan", "plan.md", "--repo", repo.path, "--out", "out").returncode == 0 and three in model.seen[1].last
    assert [spec["dependsOn"] for spec in cli.json("inspect", "out")["features"]] == [[], [], [one, two]]
    assert "skillName" not in (tmp_path / "out/features.json").read_text()


def test_committed_acceptance_commands_and_unread_manifest_keys_get_a_note(model, repo):
    manifest = "commands:\n  test: {command: python3 -m unittest, cwd: web}\n"
    repo.commit({"features.json": json.dumps([GOOD]), ".factory/services.yaml": manifest})
    model.play(call("ask_user", question="Which?"))
    events = []
    Fleet(on_event=events.append).run(repo.path / "features.json", repo=repo.path)
    assert "can read its acceptance commands" in str(events) and "commands.test.cwd has no effect" in str(events)


def test_a_mission_folder_brings_its_own_skills_gates_and_notes(model, repo, tmp_path):
    validator = {"id": "v", "description": "Look.", "skillName": "scrutiny-validator"}
    files = {
        "features.json": json.dumps([{"id": "a", "description": "Add a.", "skillName": "theirs"}, validator]),
        "skills/theirs/SKILL.md": "Hum while you work.",
        "library/notes.md": "Geese honk.",
        "services.yaml": "commands:\n  test: python3 -m unittest\n  lint: test ! -e bad\n",
    }
    for name, text in files.items():
        (tmp_path / "mission" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mission" / name).write_text(text)
    model.play(
        call("skill_file", path="library/notes.md"), bash(f"{part('a')}; touch bad"), submit(), bash("rm bad"), submit()
    )
    assert Fleet().run(tmp_path / "mission", repo=repo.path, id="m", max_total_steps=1).status == "waiting"
    (tmp_path / "mission/services.yaml").unlink()
    assert Fleet().resume("m", max_total_steps=9).status == "completed" and repo.changed() == ["a.py", "test_a.py"]
    assert "Hum while" in model.seen[0].text and "honk" in model.seen[1].results[0] and "lint" in model.seen[3].last


def test_a_budget_in_the_settings_limits_the_planner_too(model, repo):
    model.play(bash("ls"), planned(GOOD))
    with pytest.raises(FleetError, match="budget was spent"):
        Fleet(max_tokens=1000).plan("Add a.", repo=repo.path)
    draft = Fleet(max_tokens=9000).plan("Add a.", repo=repo.path)
    assert (draft.usage.tokens, len(model.seen)) == (2200, 2)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.thorough(after=1)
def test_planning_goes_on_from_its_last_step_after_a_kill_or_ctrl_c(cli, model, repo, ending):
    command = "plan", "Add a.", "--repo", repo.path
    model.play(bash("echo geese"), planned(GOOD | {"fulfills": []}), held(), planned(GOOD), planned(GOOD))
    child = cli.start(*command)
    until(lambda: len(model.seen) == 3)
    child.send_signal(ending)
    assert cli.finish(child).returncode in (-signal.SIGKILL, 130)
    result = cli(*command, "--json")
    assert "goes on after 2 steps" in result.stderr and json.loads(result.stdout)["usage"]["input_tokens"] == 3000
    assert "geese" in model.seen[3].results[0] and "new sandbox" in model.seen[3].last
    assert cli(*command).returncode == 0 and [seen.step for seen in model.seen] == [0, 1, 2, 2, 0]


def test_the_planner_goes_on_from_each_question_in_the_same_sandbox_and_reports_each_call_once(model, repo):
    ask = call("ask_user", question="Which?")
    model.play(bash("echo geese > scratch"), ask, ask, bash("cat scratch"), planned(GOOD))
    events = []
    Fleet().plan("Add a.", repo=repo.path, on_progress=events.append, on_question=lambda question, _: question.id)
    _, first, second, scratch = model.seen[-1].results
    assert (first, second) == ("1", "2") and "geese" in scratch and len(model.seen) == 5
    assert not any("new sandbox" in seen.last for seen in model.seen[1:])
    for kind in ("tool_call", "tool_result"):
        assert [event.step for event in events if event.kind == kind and event.tool == "ask_user"] == [2, 3]


def test_a_question_that_was_interrupted_is_asked_again_without_a_model_call(model, repo):
    stop = threading.Event()
    model.play(call("ask_user", question="Which?"), planned(GOOD))
    with pytest.raises(FleetError, match="Interrupted"):
        Fleet().plan("Add a.", repo=repo.path, stop=stop, on_question=lambda *_: stop.set())
    Fleet().plan("Add a.", repo=repo.path, on_question=lambda *_: "The first.")
    assert [seen.results for seen in model.seen] == [[], ["The first."]]


@pytest.mark.parametrize("change", ["goal", "commit", "context", "damage"])
def test_planning_starts_afresh_if_the_request_differs_or_its_checkpoint_is_damaged(model, repo, tmp_path, change):
    (spec := tmp_path / "spec.txt").write_text("One.")
    model.play(bash("ls"), planned(GOOD))
    with pytest.raises(FleetError, match="budget was spent"):
        Fleet().plan("Add a.", repo=repo.path, context_paths=[spec], max_tokens=1000)
    if change == "commit":
        repo.commit({"new": ""})
    elif change != "goal":
        (spec if change == "context" else next(Path(os.environ["FLEET_RLM_HOME"]).glob("planning/*"))).write_text("{")
    Fleet().plan("Add b." if change == "goal" else "Add a.", repo=repo.path, context_paths=[spec])
    assert [seen.step for seen in model.seen] == [0, 0]


def test_an_interrupted_planner_goes_on_to_mend_its_faulty_plan(model, repo):
    stop = threading.Event()
    model.play(planned(GOOD | {"fulfills": []}), call("ask_user", question="Which?"), planned(GOOD))
    with pytest.raises(FleetError, match="Interrupted"):
        Fleet().plan("Add a.", repo=repo.path, stop=stop, on_question=lambda *_: stop.set())
    assert not Fleet().plan("Add a.", repo=repo.path).problems and len(model.seen) == 3


def test_discarding_a_goal_removes_only_its_checkpoint_and_gc_removes_old_ones(model, repo):
    home = Path(os.environ["FLEET_RLM_HOME"])
    for goal in ("Add a.", "Add b."):
        model.play(bash("ls"))
        with pytest.raises(FleetError, match="budget was spent"):
            Fleet().plan(goal, repo=repo.path, max_tokens=1000)
    plan_checkpoints.discard(home, str(repo.path), "Add a.")
    (kept,) = home.glob("planning/*")
    Fleet().gc(1)
    Fleet().gc(0, dry_run=True)
    assert kept.exists()
    Fleet().gc(0)
    assert not kept.exists()


def test_a_worker_gets_another_tools_task_whole_with_the_spec_beside_it(model, repo, tmp_path):
    (folder := tmp_path / "birds").mkdir()
    (folder / "requirements.md").write_text("Geese honk.")
    (folder / "tasks.md").write_text(
        "- [x] 1. Plan\n- [ ] 2. Add a\n- [x] 2.1 Think\n- [ ] 2.2 Write a.py\n- [ ] 3. Checkpoint - Run the tests\n"
    )
    model.play(bash(part("a")), submit())
    assert Fleet().run(folder, repo=repo.path, id="m").status == "completed" and repo.landed("fleet/m") == ["task-2"]
    assert all(text in model.seen[0].assignment for text in ("Geese honk.", "[x] 2.1 Think", "2.2 Write a.py"))
