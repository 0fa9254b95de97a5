"""What the user can do with a plan before it runs: have it changed, remove a feature, and see its cost."""

import json
import os
import sys

import pexpect
import pytest
from support.model import Fail, bash, call, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError

SECTIONS = {"a": "## Feature `a`\n\nGeese honk.\n\n", "b": "## Feature `b`\n\nDucks quack.\n\n"}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


def planned(*ids, sections=None):
    common = {"skillName": "backend-worker", "milestone": "one", "dependsOn": []}
    return call(
        "submit",
        mission="# Birds\n\n" + "".join(SECTIONS[id_] for id_ in sections or ids),
        contract=[{"id": f"VAL-{id_.upper()}-001", "title": f"{id_} can be imported"} for id_ in ids],
        features=[
            common | {"id": id_, "description": f"Add {id_}.", "fulfills": [f"VAL-{id_.upper()}-001"]} for id_ in ids
        ],
    )


def edit(folder, change):
    file = folder / "features.json"
    file.write_text(json.dumps(change(*json.loads(file.read_text())["features"])))


def test_the_planner_revises_a_plan_with_the_users_edits_and_keeps_what_it_cannot_write(model, repo):
    model.play(planned("a", "b"), planned("a", sections="ab"), planned("a"))
    first = Fleet().plan("Add birds.", repo=repo.path)
    done = {"id": "old", "description": "Long done.", "status": "completed"}
    edit(first.folder, lambda a, b: [done, a | {"offLimits": ["docs/"], "owner": "me"}, b | {"description": "Edited."}])
    second = Fleet().plan("Leave b out.", features=first.folder, repo=repo.path)
    assert all(text in model.seen[1].assignment for text in ("Leave b out.", "Edited.", "Ducks quack", "VAL-B-001"))
    assert "still has a section for it" in model.seen[2].last and not second.problems
    old, a = json.loads((second.folder / "features.json").read_text())["features"]
    assert (old["status"], a["offLimits"], a["owner"]) == ("completed", ["docs/"], "me")
    assert "Ducks" not in second.mission and "Ducks" in (first.folder / "mission.md").read_text()


def test_a_revision_is_checked_as_a_plan_is_and_a_huge_plan_is_refused_at_once(cli, model, repo):
    model.play(planned("a"), *[call("submit", **planned("a").calls[0][1] | {"contract": []})] * 4)
    folder = Fleet().plan("Add birds.", repo=repo.path).folder
    result = cli("plan", "Fewer words.", "--from", folder, "--repo", repo.path)
    assert result.returncode == 1 and "no assertion" in result.stderr and "Removed: VAL-A-001." in result.stdout
    (folder / "mission.md").write_text("x" * 100_001)
    with pytest.raises(FleetError, match="Edit this one by hand"):
        Fleet().plan("Fewer words.", features=folder, repo=repo.path)


@pytest.mark.thorough
def test_at_the_approval_the_user_says_what_to_change(model, repo):
    model.play(planned("a", "b"), Fail(401), planned("a"), bash(part("a")), submit())
    command = ["-m", "fleet_rlm", "run", "--goal", "Add birds.", "--id", "m"]
    env = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(
        sys.executable, command, cwd=repo.path, env=env, encoding="utf-8", timeout=120, dimensions=(50, 300)
    ) as terminal:
        for shown, typed in (
            ("no estimate of the cost yet", "yse"),
            ("", "Leave b out."),
            ("The plan is still in", "Leave b out."),
            ("Changed: mission.md. Removed: b, VAL-B-001.", "Yes"),
        ):
            terminal.expect_exact(shown)
            terminal.expect("(?s)\a.*leaves it for later.*> ")
            terminal.sendline(typed)
        terminal.expect(pexpect.EOF)
        assert "\a" in terminal.before
    assert terminal.exitstatus == 0 and [feature.id for feature in Fleet().mission("m").features] == ["a"]
    assert len(model.seen) == 5


def test_nobody_tests_or_builds_a_feature_that_was_deleted_by_hand(model, repo):
    def mind(seen):
        if seen.role == "tester":
            trial = {"item": "VAL-A-001", "result": "passed", "command": "python3 -c 'import a'", "observed": "Fine."}
            return call("submit", summary="Fine.", trials=[trial]) if seen.step else bash(trial["command"])
        return call("submit", summary="Fine.", faults=[]) if seen.role else submit() if seen.step else bash(part("a"))

    model.play(planned("a", "b"))
    folder = Fleet().plan("Add birds.", repo=repo.path).folder
    edit(folder, lambda a, b: [a])
    model.seen.clear()
    model.mind = mind
    mission = Fleet(review="on").run(folder, repo=repo.path)
    assert mission.status == "completed" and {seen.role for seen in model.seen} == {None, "reviewer", "tester"}
    assert all("Geese honk" in seen.text and "out of scope" in seen.text for seen in model.seen)
    assert not any("VAL-B-001" in seen.text or "Ducks" in seen.text for seen in model.seen)


def test_the_cost_is_estimated_from_ended_missions_with_the_same_model(model, repo):
    def run(*replies, **settings):
        model.play(*replies)
        return Fleet(**settings).run(task="Add a.", repo=repo.path).status

    plan = [{"id": id_, "description": "x", "status": "done" if id_ == "d" else None} for id_ in "abcd"]
    work, priced = (bash(part("a")), submit()), {"input_price": 100, "output_price": 0}  # Ten cents a reply.
    assert run(*work, model="openai/other", **priced) == "completed"
    assert run(call("ask_user", question="Which?"), **priced) == "waiting"
    assert "no estimate of the cost yet" in Fleet().estimate(plan).text
    run(*work)
    assert "1 earlier mission with openai/stand-in, it would use about 6,600 tokens" in Fleet().estimate(plan).text
    run(*work, **priced)
    run(bash("ls"), bash("pwd"), *work, **priced)
    assert (
        Fleet().estimate(plan).text == "Going by 2 earlier missions with openai/stand-in, it would cost $0.60 to $1.20."
    )
