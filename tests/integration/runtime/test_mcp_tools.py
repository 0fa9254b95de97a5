"""The user's MCP servers give tools to workers, chats and the planner."""

import signal
import sys

import pytest
from support.api import serving
from support.model import KEY, bash, call, respond, submit
from support.repos import LIGHT, Repo, part
from support.tickets import TOKEN
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.threads import in_background

LOOK_UP, TITLE = call("tickets__look_up", number=7), "Ticket 7 is about rounding."
GIVE_UP, ASK = submit(successState="failure"), call("ask_user", question="Go on?")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "root/my project", LIGHT)


@pytest.fixture
def results(run, model):
    """Make these calls in a mission with this file of servers, and return what the model was shown."""

    def results_(file, *calls):
        run(*calls, GIVE_UP, settings={"mcp_config": file}, attempts=1)
        return model.seen[-1].results

    return results_


def offered(seen):
    tools = (tool["function"] for tool in seen.body["tools"])
    return {tool["name"]: tool for tool in tools if "__" in tool["name"]}


def notes():
    return "\n".join(getattr(event.data, "text", "") for event in Fleet().events("m"))


def stored(tmp_path):
    return b"".join(file.read_bytes() for file in (tmp_path / "state").glob("fleet.db*"))


def test_workers_share_one_server_which_ends_with_the_mission(tickets, model, repo):
    features = [model.feature(name, LOOK_UP, bash(part(name)), submit()) for name in "ab"]
    assert Fleet(mcp_config=tickets.listed()).run(features, repo=repo.path, id="m").status == "completed"
    assert [model.asked(name, 1)[0].last for name in "ab"] == [TITLE, TITLE]
    assert notes().count(f"on this machine, outside the sandbox, in {tickets.folder}, and gives 9 tools.") == 1
    assert tickets.starts == 1
    until(lambda: not tickets.processes)


def test_an_excluded_tool_is_never_offered(tickets, results, model):
    results(tickets.listed(tools=["look_up", "die"], disabledTools=["d*", "wipe"]))
    assert list(offered(model.seen[0])) == ["tickets__look_up"]
    assert "No tool matches wipe under `excludeTools`" in notes()


def test_only_listed_tools_are_offered_with_plain_names_and_schemas(tickets, results, model):
    file = tickets.listed(tools=["look_up", "*.assign", "lookup"], autoApprove=[])
    assign = call("tickets__tickets_assign", owner='{"name": "Ada"}', labels=None)
    assigned, refused, wrong, missing = results(
        file, assign, call("tickets__die"), call("tickets__look_up"), call("tickets__look_up", number=-1)
    )
    assert assigned == "Assigned to Ada, with None." and "tickets__die" in refused and tickets.starts == 1
    assert wrong.startswith("Error:") and "number" in wrong and "no such ticket" in missing
    tools = offered(model.seen[0])
    assert list(tools) == ["tickets__look_up", "tickets__tickets_assign"]
    assert tools["tickets__look_up"]["description"].startswith("A ticket's title.\n(It runs outside your sandbox")
    owner = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    assert tools["tickets__tickets_assign"]["parameters"]["properties"]["owner"] == owner
    assert "No tool matches lookup" in notes() and "no effect: autoApprove" in notes()


def test_results_are_capped_text_without_secrets_or_our_keys(tickets, results, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    monkeypatch.setenv("UNLISTED", "stays-here")
    file = tickets.listed(env={"TICKETS_TOKEN": "${MY_TOKEN}", "REGION": "${NO_REGION:-eu-central-1}", "PORT": 80})
    calls = (call(f"tickets__{name}") for name in ("surroundings", "flood", "picture", "die"))
    surroundings, flood, picture, death = results(file, *calls)
    assert surroundings.startswith(f"{tickets.folder} ") and "'TICKETS_TOKEN': '[secret]'" in surroundings
    assert "'REGION': 'eu-central-1'" in surroundings and "'PORT': '80'" in surroundings
    assert not any(text in surroundings for text in (KEY, "FLEET_RLM", "stays-here"))
    assert flood.startswith("startx") and flood.endswith("xend") and len(flood) < MAX_OUTPUT + 100
    assert "image/png is left out" in picture and "Out of tickets for [secret]" in death
    assert b"[secret]" in stored(tmp_path) and TOKEN.encode() not in stored(tmp_path)


def test_a_server_that_dies_costs_one_step(tickets, results):
    death, title = results(tickets.listed(), call("tickets__die"), LOOK_UP)
    assert death.startswith("Error: The MCP server tickets was lost during the call") and title == TITLE


@pytest.mark.thorough
def test_a_slow_tool_costs_one_step_and_only_a_frozen_server_is_replaced(tickets, results):
    calls = (call(f"tickets__{name}") for name in ("pid", "slow", "pid", "freeze", "pid"))
    first, slow, same, frozen, other = results(tickets.listed(timeoutSeconds=5), *calls)
    assert "gave no result within 5 s" in slow and frozen == slow
    assert first == same != other and other.isdigit()


def test_a_server_that_does_not_start_is_reported_and_tried_for_the_next_attempt(tickets, run, model):
    script = 'if [ -e tried ]; then exec "$@"; fi; touch tried; echo No database. >&2'
    file = tickets.listed(command="sh", args=["-c", script, "sh", sys.executable, *tickets.entry["args"]])
    mission = run(LOOK_UP, GIVE_UP, LOOK_UP, bash(part("a")), submit(), settings={"mcp_config": file})
    assert mission.status == "completed" and not offered(model.seen[0]) and model.seen[3].last == TITLE
    assert "gives no tools. It did not start. It last printed: No database." in notes()


def test_a_server_over_http_gets_its_headers_and_may_go_down(tickets, results, monkeypatch, tmp_path):
    monkeypatch.setenv("TICKETS", TOKEN)
    with tickets.over_http() as url:
        file = tickets.listed(type="http", url=url, headers={"Authorization": "Bearer ${TICKETS}"})
        title, death, down = results(file, LOOK_UP, call("tickets__die"), LOOK_UP)
    assert title == TITLE and "was lost during the call" in death and "could not be reached" in down
    assert f"is called from this machine at {url.removesuffix('/mcp')}," in notes()
    assert TOKEN.encode() not in stored(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_server_ends_with_us_in_the_middle_of_a_call(number, tickets, cli, model, repo):
    model.play(call("tickets__freeze"))
    file = tickets.listed(timeoutSeconds=3600).relative_to(cli.folder)
    child = cli.start("run", "--task", "Look.", "--repo", repo.path, "--mcp-config", file)
    until((tickets.folder / "frozen").exists)
    assert tickets.processes
    child.send_signal(number)
    assert cli.finish(child).returncode == (130 if number == signal.SIGINT else -number)
    until(lambda: not tickets.processes)


def test_a_repositorys_own_file_is_not_used_unless_it_is_named(tickets, run, model, repo, monkeypatch):
    repo.commit({".mcp.json": tickets.listed().read_text()})
    monkeypatch.chdir(repo.path)
    run(GIVE_UP, attempts=1)
    assert not offered(model.seen[0]) and not tickets.starts
    monkeypatch.setenv("FLEET_RLM_MCP_CONFIG", ".mcp.json")
    with pytest.raises(FleetError, match="mcp_config: it must start with / or ~"):
        Fleet()


def test_an_entry_that_cannot_work_is_refused_before_the_mission_is_stored(tickets, cli, model, repo):
    file = tickets.listed(env={"KEY": "${FLEET_RLM_API_KEY}"})
    result = cli("run", "--task", "Look.", "--repo", repo.path, "--mcp-config", file)
    assert result.returncode == 2 and "own FLEET_RLM_API_KEY" in " ".join(result.stderr.split())
    assert not (Fleet().missions() or model.seen or tickets.starts)


def test_resume_reads_the_same_file_and_never_goes_on_without_a_server_unasked(tickets, run, model):
    again, last = call("ask_user", question="Again?"), call("ask_user", question="Last?")
    run(ASK, LOOK_UP, again, last, settings={"mcp_config": tickets.listed()})
    Fleet().answer("m", "Yes.")
    assert Fleet().resume("m").status == "waiting" and model.seen[-1].last == TITLE
    Fleet().answer("m", "Yes.")
    tickets.with_servers(other={"command": "touch", "args": ["ran"]})
    with pytest.raises(FleetError, match=r"has changed or is gone.*--mcp-config"):
        Fleet().resume("m")
    with pytest.raises(FleetError, match="not listed here: tickets"):
        Fleet(mcp_config=tickets.file).resume("m")
    assert not (tickets.folder / "ran").exists() and len(model.seen) == 3
    Fleet(mcp_config=tickets.listed(disabled=True)).resume("m")
    assert len(model.seen) == 4 and not offered(model.seen[-1])


def test_a_client_of_our_server_can_neither_name_a_server_nor_reach_one_that_it_lacks(tickets, run, model, repo):
    run(ASK, settings={"mcp_config": tickets.listed()})
    Fleet().answer("m", "Yes.")
    request = {"repo_url": str(repo.path), "features": [{"id": "a", "description": "A."}]}
    with serving(repo.path.parent) as api:
        assert api.post("/missions", json=request | {"mcp_config": str(tickets.file)}).status_code == 422
        assert "not listed here: tickets" in api.post("/missions/m/resume", json={}).text
    for change in ({"mcp_config": str(tickets.file)}, {"mcp_servers": {"tickets": tickets.entry}}):
        with pytest.raises(FleetError, match="can be changed only in"):
            Fleet().save_settings(**change)
    assert tickets.starts == 1


def test_a_replay_calls_no_server(tickets, run, repo, tmp_path):
    settings, recording = {"mcp_config": tickets.listed()}, tmp_path / "replies.jsonl"
    run(LOOK_UP, bash(part("a")), submit(), settings=settings, record=recording)
    assert run(settings=settings, replay=recording, id="again").status == "completed" and tickets.starts == 1


def test_a_chat_uses_the_config_files_servers_and_can_be_stopped_in_a_call(tickets, model, repo, tmp_path):
    (config := tmp_path / "config/fleet-rlm/config.toml").parent.mkdir(parents=True)
    config.write_text(
        f"[mcp_servers.tickets]\ncommand = {sys.executable!r}\nargs = {tickets.entry['args']!r}\n"
        f"timeout_seconds = 3600\nenv.TICKETS_TOKEN = {TOKEN!r}\n"
    )
    model.play(LOOK_UP, respond("Rounding."), call("tickets__freeze"))
    with (fleet := Fleet()).chat(repo.path) as chat:
        assert chat.send("What is 7 about?").response == "Rounding." and model.seen[-1].last == TITLE
        turn = in_background(lambda: chat.send("Freeze."))
        until((tickets.folder / "frozen").exists)
        chat.stop()
        assert turn.result(60).status == "interrupted" and tickets.starts == 1
    assert TOKEN not in str(fleet.settings())
    until(lambda: not tickets.processes)


def test_the_planner_gets_no_tool_that_is_known_to_write(tickets, cli, model, repo):
    feature = {"id": "a", "description": "Add a.", "skillName": "backend-worker", "milestone": "one", "dependsOn": []}
    feature |= {"kind": "feature", "fulfills": ["VAL-A-001"], "acceptance": ["python3 -c 'import a'"]}
    contract = [{"id": "VAL-A-001", "title": "a can be imported"}]
    model.play(LOOK_UP, call("submit", mission="# Add a", contract=contract, features=[feature]))
    result = cli("plan", "Add a.", "--repo", repo.path, "--mcp-config", tickets.listed())
    assert result.returncode == 0 and f"--mcp-config {tickets.file}" in result.stdout
    assert model.seen[-1].last == TITLE and "tickets__tickets_assign" not in offered(model.seen[0])


def test_doctor_says_where_each_server_runs_and_what_is_wrong(tickets, model, repo):
    with tickets.over_http() as url:
        file = tickets.with_servers(
            good=tickets.entry | {"tools": "look_up"},
            refused={"url": f"{url}?token=in-the-query"},
            misplaced={"url": f"{url}/other", "headers": {"Authorization": f"Bearer {TOKEN}"}},
            absent={"command": "no-such-server"},
            silent={"command": "sleep", "args": [600], "startupSeconds": 0.1},
            ours={"command": sys.executable, "args": ["-m", "fleet_rlm", "serve-mcp"]},
            off={"command": "no-such-server", "disabled": True},
        )
        checks = [check for check in Fleet(mcp_config=file).doctor(repo.path) if check.name == "mcp"]
    good, refused, misplaced, absent, silent, ours = (check.message for check in checks)
    assert [check.status for check in checks] == ["ok", *["failed"] * 4, "warning"]
    assert good.endswith("gives 1 tool.\nlook_up") and "HTTP 401" in refused and "in-the-query" not in refused
    assert "HTTP 404" in misplaced and "cannot be run: no-such-server" in absent
    assert "did not start within 0.1 s" in silent and "fleet-rlm itself" in ours
