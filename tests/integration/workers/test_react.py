"""An attempt: its handoffs, its limits, and what the worker is told."""

from typing import Annotated

import pytest
from pydantic import Field
from support.model import Say, bash, call, submit
from support.repos import BREAKING, adding, put

from fleet_rlm import ToolContext, tool_fn

HONEST = bash(adding("twice"))
SPEC = {"id": "f", "description": "Add twice."}


@pytest.mark.thorough
def test_findings_go_back_three_times_and_then_start_a_fresh_attempt(run, model, repo):
    mission = run(bash(BREAKING), *[submit()] * 4, bash("git status --short"), HONEST, submit())
    assert all("test_add" in request.last for request in model.seen[2:5])
    fresh = model.seen[5]
    assert not fresh.results and "The last attempt" in fresh.last and "test_add" in fresh.last
    assert model.seen[6].last == "[exit 0]"
    assert (mission.status, mission.features[0].attempts, mission.features[0].unlanded) == ("completed", 2, None)


def test_an_empty_change_is_sent_back(run, model):
    assert run(submit(), HONEST, submit()).status == "completed" and "empty-change" in model.seen[1].last


def test_good_work_without_a_submit_does_not_land(run, model, repo):
    mission = run(HONEST, bash("echo 1"), bash("echo 2"), submit(), max_steps=3, attempts=1)
    assert mission.status == "failed" and "3 steps" in mission.features[0].reason and not repo.changed()
    assert len(model.seen) == 3 and "1 step left" in model.seen[2].last


def test_a_loop_is_first_named_and_then_stopped(run, model):
    mission = run(*[bash("ls"), bash("pwd")] * 30, attempts=1)
    told = [number for number, request in enumerate(model.seen) if "same calls" in request.last]
    assert told[0] == 12 and len(model.seen) == 24 and "repeating" in mission.features[0].reason


def test_a_model_that_only_talks_is_stopped(run, model):
    mission = run(*[Say(text="Let me think.")] * 30, attempts=1)
    assert len(model.seen) == 6 and "usable tool call" in mission.features[0].reason


def test_mistaken_calls_get_a_plain_answer(run, model):
    mistakes = [
        ("nope", {}),
        ("bash", {"cmd": "ls"}),
        ("read_file_slice", {"path": "absent"}),
        ("submit", {"handoff": {}}),
    ]
    assert run(Say(mistakes), HONEST, submit()).status == "completed"
    wanted = ["Unknown tool", "command: Field required", "absent: No such file", "salientSummary: Field required"]
    for result, text in zip(model.seen[1].results, wanted, strict=True):
        assert text in result and "Traceback" not in result


def test_calls_after_an_accepted_submit_do_not_run(run, repo):
    run(HONEST, Say([*submit().calls, *bash(BREAKING).calls, *submit(successState="failure").calls]))
    assert "a - b" not in repo.git("show", "fleet/m:src/calc/__init__.py") and repo.changed()


def test_acceptance_commands_are_run_and_never_shown(run, model):
    check = "python3 -c 'import calc; assert calc.twice(21) == 42'"
    cheat = bash(adding("twice").replace("2 * a", "4"))
    mission = run(cheat, *[submit()] * 4, HONEST, submit(), features=[SPEC | {"acceptance": [check]}])
    assert mission.features[0].attempts == 2 and mission.status == "completed"
    assert "acceptance-failed" in model.seen[2].last and not any("twice(21)" in seen.text for seen in model.seen)


def test_the_prompt_holds_the_skill_and_the_repositorys_guidance(run, model, repo, tmp_path):
    skill = "---\nname: own\noffLimits: [docs/]\n---\nFollow the house procedure."
    repo.commit({".claude/skills/x/SKILL.md": skill, "AGENTS.md": "No tabs.", ".factory/research/api.md": ""})
    (tmp_path / "mission.md").write_text("The big picture.")
    (tmp_path / "features.json").write_text('[{"id": "f", "description": "Add twice.", "skillName": "own"}]')
    run(HONEST, bash(put("docs/a.md", "a")), submit(), bash("rm -r docs"), submit(), features=tmp_path)
    for text in ("house procedure", "baseline", "No tabs.", "The big picture.", ".factory/research/api.md"):
        assert text in model.seen[0].text
    assert "docs/a.md is off limits" in model.seen[3].last


def test_a_users_tool_is_offered_and_gets_the_sandbox(run, model):
    @tool_fn
    def count_lines(context: ToolContext, path: Annotated[str, Field(description="From the root.")]) -> dict:
        """Count a file's lines."""
        return {"lines": context.sandbox.read(path).count(b"\n"), "odd": "\ud800"}

    run(call("count_lines", path="tests/test_add.py"), HONEST, submit(), settings={"tools": [count_lines]})
    offered = next(
        tool["function"] for tool in model.seen[0].body["tools"] if tool["function"]["name"] == "count_lines"
    )
    assert offered["parameters"]["properties"] == {"path": {"type": "string", "description": "From the root."}}
    assert model.seen[1].last == '{"lines": 5, "odd": "\ufffd"}'


def test_a_lost_sandbox_is_replaced_with_the_workers_files(run, model):
    def close_it(context: ToolContext) -> str:
        context.sandbox.close()
        return "gone"

    feature = model.feature("f", HONEST, call("close_it"), bash("ls tests"), bash("ls tests"), submit())
    mission = run(features=[feature], settings={"tools": [close_it]})
    assert "edits are gone" in model.seen[-2].last and "test_twice.py" in model.seen[-1].last
    assert mission.status == "completed"


def test_a_recording_replays_with_no_model(run, model, repo, tmp_path, monkeypatch):
    file = tmp_path / "run.jsonl"
    run(Say(text="Hm."), submit(successState="partial"), HONEST, submit(), record=file)
    monkeypatch.delenv("FLEET_RLM_MODEL")
    again = run(id="again", replay=file)
    assert (again.features[0].attempts, again.usage.tokens, len(model.seen)) == (2, 0, 4)
    assert repo.git("rev-parse", "fleet/again^{tree}") == repo.git("rev-parse", "fleet/m^{tree}")
    other = run(id="other", replay=file, features=[SPEC | {"id": "g"}])
    assert other.status == "failed" and "no reply for step 1" in other.features[0].reason
