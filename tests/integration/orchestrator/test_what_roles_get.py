"""The rules, notes and tools that each kind of agent is given. The replies are model-written."""

import re
import shutil

import pytest
from support.model import Say, bash, call, respond, submit
from support.repos import LIGHT, part

from fleet_rlm import Fleet

NEEDING_SOMETHING = {"skill_file", "restart_services", "install_dependencies", "ask_user", "move_module", "save_memory"}
MANIFEST = ".factory/services.yaml"


def offered(seen):
    return {tool["function"]["name"] for tool in seen.body["tools"]} & NEEDING_SOMETHING


def notes(events):
    return "\n".join(event.data.text for event in events if event.data.kind == "note")


def test_a_worker_gets_imports_at_once_and_a_folders_rules_once_even_across_a_resume(run, model, repo):
    repo.commit(
        {
            "CLAUDE.md": "@docs/style.md @docs/long.md",
            "docs/style.md": "Name helpers after birds.",
            "docs/long.md": "word " * 5000,
            "web/AGENTS.md": "No jQuery.",
            "web/page.txt": "A page.",
            "my lib/core/AGENTS.md": "No globals.",
        }
    )
    read, ask = call("read_file_slice", path="web/page.txt"), call("ask_user", question="Go on?")
    steps = Say([*read.calls, *read.calls]), ask, read, bash("cd 'my lib' && ls core"), bash(part("a")), submit()
    run(model.feature("a", *steps), settings={"setup": False})
    Fleet().answer("m", "Yes.")
    assert Fleet().resume("m").status == "completed"
    first, last = model.seen[0], model.seen[-1]
    assert "after birds" in first.assignment and "jQuery" not in first.text + last.assignment
    assert last.results[0].endswith("No jQuery.") and last.text.count("No jQuery.") == 1
    assert last.results[4].endswith("No globals.")
    assert "docs/long.md has 24,999 characters" in notes(Fleet().events("m"))
    assert offered(first) == {"ask_user", "save_memory"}


def test_a_tester_that_submits_beside_its_command_is_told_why_not(run, simple, model, repo):
    def review(seen):
        if seen.role != "tester":
            return seen.role and call("submit", summary="Looked.", faults=[])
        items = re.findall(r"(?m)^- `(.+?)` \(", seen.assignment.partition("# Items")[2])
        trials = [{"item": item, "result": "passed", "command": "ls web", "observed": "There."} for item in items]
        done = call("submit", summary="Tried.", trials=trials)
        return done if seen.step else Say([*bash("ls web").calls, *done.calls])

    repo.commit({"web/AGENTS.md": "No jQuery."})
    model.refuse = review
    mission = run(simple("a"), settings={"review": "on"})
    listing, refusal = [seen for seen in model.seen if seen.role == "tester"][1].results
    assert "No jQuery." in listing and "in the same reply as submit" in refusal
    assert mission.status == "completed" and mission.reviews[1].opinion.trials[0].output == "AGENTS.md\n[exit 0]"
    assert not any(offered(seen) for seen in model.seen if seen.role)


def test_a_planner_can_ask_only_if_someone_can_answer(cli, model, repo):
    repo.commit({"AGENTS.md": "@absent.md"})
    repo.write({"plan.json": '[{"id": "a", "description": "Add a."}]'})
    model.mind = lambda _: call("submit", dependencies=[{"id": "a", "dependsOn": []}])
    assert "imports absent.md" in cli("plan", "--from", repo.path / "plan.json", "--repo", repo.path).stderr
    Fleet().plan(features=repo.path / "plan.json", repo=repo.path, on_question=lambda *_: "Yes.")
    assert [offered(seen) for seen in model.seen] == [set(), {"ask_user"}]


def test_a_chat_is_told_of_services_notes_and_rules(model, repo):
    services = "services:\n  clock: {start: sleep 600, healthcheck: 'true', port: 7311}\n  broken: {start: exit 7, port: 7312}\n"
    repo.commit(
        {
            MANIFEST: LIGHT[MANIFEST] + services,
            ".factory/library/architecture.md": "Layers.",
            "AGENTS.md": "word " * 5000,
            "web/AGENTS.md": "No jQuery.",
        }
    )
    model.play(bash("ls web"), respond("Seen."), bash("ls web"), respond("Seen again."))
    with Fleet().chat(repo.path) as chat:
        chat.send("Look.")
        chat.send("Look again.")
    assert "clock (port 7311)" in model.seen[0].text and ".factory/library/architecture.md" in model.seen[0].text
    assert all(text in model.seen[1].last for text in ("clock (port 7311): running", "did not start", "No jQuery."))
    assert model.seen[3].last == "AGENTS.md\n[exit 0]" and "restart_services" in offered(model.seen[0])
    told = notes(Fleet().chats.events(chat.id))
    assert "AGENTS.md has 24,999 characters" in told and "broken did not start" in told


def test_a_chat_gets_the_tool_for_skill_files_with_a_skill_that_has_some(model, repo):
    repo.commit({".factory/skills/own/SKILL.md": "Read it.", ".factory/skills/own/references/a.md": "The reference."})
    model.play(respond("Hello."), call("skill_file", path="references/a.md"), respond("Read."))
    with Fleet().chat(repo.path) as chat:
        chat.send("Hello.")
        chat.use_skill("own")
        chat.send("Go.")
    assert offered(model.seen[0]) == NEEDING_SOMETHING - {"skill_file", "restart_services"}
    assert "The reference." in model.seen[2].last


@pytest.mark.parametrize("has", ["its own environment", "an install command", "neither"])
def test_install_dependencies_is_offered_only_where_it_can_install(run, model, repo, has):
    (repo.path / ".venv").mkdir(exist_ok=True)
    if has == "an install command":
        repo.commit({".factory/init.sh": "true"})
    if has == "neither":
        shutil.rmtree(repo.path / ".venv")
    run(model.feature("a", submit(successState="failure")), attempts=1)
    assert ("install_dependencies" in offered(model.seen[0])) is (has != "its own environment")


def test_a_long_skill_file_is_read_on_and_the_user_is_told(run, model, repo):
    lines = "".join(f"Line {number:04} of the reference.\n" for number in range(1, 1001))
    repo.commit({".factory/skills/own/SKILL.md": "Read it.", ".factory/skills/own/references/a.md": lines})

    def mind(seen):
        if seen.step != 1:
            return submit(successState="failure") if seen.step else call("skill_file", path="references/a.md")
        path, line = re.search(r"(?s)sandbox at (.*?)\].*from line (\d+)", seen.last).groups()
        return call("read_file_slice", path=path, start_line=int(line))

    model.mind = mind
    run(model.feature("a", skillName="own"), attempts=1)
    assert re.findall(r"Line \d+ of the reference.", "".join(model.seen[2].results)) == lines.splitlines()
    assert "references/a.md has 28,000 characters" in notes(Fleet().events("m"))


def test_the_user_is_told_when_a_reviewer_gets_only_a_part_of_a_diff(run, model):
    def review(seen):
        items = re.findall(r"(?m)^- `(.+?)` \(", seen.assignment.partition("# Items")[2])
        trials = [{"item": item, "result": "untested", "command": "", "observed": "No."} for item in items]
        found = {"trials": trials} if seen.role == "tester" else {"faults": []}
        return seen.role and call("submit", summary="Looked.", **found)

    model.refuse = review
    run(model.feature("a", bash(f"{part('a')}; seq 20000 > numbers.txt"), submit()), settings={"review": "on"})
    assert "characters left out" in next(seen for seen in model.seen if seen.role == "reviewer").assignment
    assert re.search(r"The diff of a has [\d,]+ characters. The reviewer is given 80,000", notes(Fleet().events("m")))
