"""A small ACP agent as the worker: what it gets, what it is kept from, and what happens when it misbehaves."""

import json
import shlex
import time
from pathlib import Path

import anyio
import pytest
from support import agents
from support.agents import hand_in
from support.model import KEY, Fail, Say, bash, call, held
from support.repos import LIGHT, Repo, part, put, unit_test
from support.waiting import processes_with, until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.events import Note, ToolCalled
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.settings import load_settings
from fleet_rlm.workers.acp import session, tool_calls

BOTH = ["a.py", "test_a.py"]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.fixture
def run(repo, model):
    """Play these replies to the small agent, in a mission `m`. Its settings are the defaults, unless a test set some."""

    def run_(*replies, settings=None, **options):
        if "small" not in load_settings().agents:
            agents.configure()
        model.play(*replies)
        return Fleet(agent="small", **settings or {}).run(task="Add a.", repo=repo.path, id="m", **options)

    return run_


def notes():
    return "\n".join(event.data.text for event in Fleet().events("m") if isinstance(event.data, Note))


def test_findings_go_back_into_the_session_and_the_key_stays_outside(run, model, repo):
    look = f"env; cat /proc/*/environ /proc/*/cmdline; {part('a')} && {unit_test('broken', 'False')}"
    mission = run(bash(look), hand_in(), bash("rm test_broken.py"), hand_in())
    assert mission.status == "completed" and repo.changed() == BOTH and mission.usage.input_tokens == 4000
    assert mission.agent == "small"
    assert "test_broken" in model.seen[2].last and "Add a." in model.seen[0].assignment
    assert all(seen.headers["authorization"] == f"Bearer {KEY}" and KEY not in seen.text for seen in model.seen)
    called = [(event.data.step, event.data.tool) for event in Fleet().events("m") if isinstance(event.data, ToolCalled)]
    assert called == [(1, "bash"), (2, "submit"), (3, "bash"), (4, "submit")]


def test_a_feature_names_its_own_agent(model, repo):
    agents.configure()
    ours = model.feature("a", bash(part("a")), hand_in("submit"))
    theirs = model.feature("b", bash(part("b")), hand_in(), agent="small")
    assert Fleet().run([ours, theirs], repo=repo.path, id="m").status == "completed"
    assert Fleet().report("m").count("built it") == 1 and "The agent ` small ` built it" in Fleet().report("m")
    assert "fleet_submit" in model.asked("b")[0].text and "fleet_submit" not in model.asked("a")[0].text
    assert notes().count("The worker is the agent small.") == 1


def test_a_turn_without_a_handoff_is_prompted_and_is_never_success(run, model, repo):
    mission = run(bash(part("a")), *[Say(text="All done!")] * 4, attempts=1)
    assert mission.status == "failed" and "4 turns in a row without a handoff" in mission.features[0].reason
    assert "without a handoff" in model.seen[2].last and not repo.landed()


def test_a_command_that_the_agent_reports_as_passed_is_still_run_by_the_verifier(run, model):
    claim = {"commandsRun": [{"command": "test -e absent", "exitCode": 0, "observation": "It is there."}]}
    run(bash(part("a")), bash("test -e absent", reports=0), hand_in(verification=claim), hand_in())
    assert "test -e absent" in model.seen[3].last


def test_the_proxy_serves_only_the_models_route_and_only_the_users_model(run, model):
    script = """
import json, os, urllib.error, urllib.request
def post(path, key=os.environ["KEY"], body=b"{}"):
    request = urllib.request.Request(os.environ["BASE"] + path, body, {"Authorization": "Bearer " + key})
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code
other = json.dumps({"model": "dearer", "messages": [{"role": "user", "content": "Hello"}], "n": 9}).encode()
route = "/chat/completions"
print(post("/files"), post(route + "/../../files"), post(route, "wrong"), post(route, body=b"[1"), post(route, body=other))
"""
    mission = run(bash(f"python3 -c {shlex.quote(script)}"), Say(text="Hello"), bash(part("a")), hand_in())
    assert model.seen[2].last.split() == ["404", "404", "401", "400", "200"]
    assert model.seen[1].body == {"model": model.seen[0].model, "messages": [{"role": "user", "content": "Hello"}]}
    assert mission.usage.input_tokens == 4000 and len(model.seen) == 4


@pytest.mark.parametrize("flags", [[], ["--late-reports"]], ids=["prompt reports", "late reports"])
def test_a_budget_pauses_the_agent_and_it_goes_on_in_its_own_session(run, model, repo, monkeypatch, flags):
    agents.configure("small", *flags)
    monkeypatch.setattr(tool_calls, "_SECONDS_LATE", 30)  # A busy machine makes reports later still.
    replies = bash("echo one >> n; echo marker-$((6 * 7))"), bash("echo two >> n"), bash(part("a")), hand_in()
    assert run(*replies, max_tokens=2000).status == "waiting" and len(model.seen) == 2
    assert Fleet().resume("m", max_tokens=100_000).status == "completed"
    assert repo.git("show", "fleet/m:n") == "one\ntwo" and "marker-42\n" in model.seen[-1].results
    assert "finished, even if" in model.seen[2].last and "echo two" in model.seen[2].last
    assert not list((load_settings().home / "agent-sessions").iterdir())


def test_an_agent_asks_by_another_name_for_the_tool(run):
    agents.configure(tool_names={"ask_user": "inquire"})
    assert [question.text for question in run(call("fleet_inquire", question="Why?")).questions] == ["Why?"]


def test_an_agent_is_told_nothing_that_holds_only_for_our_own_tools(run, model):
    run(*[bash("true")] * 7, hand_in(successState="failure"), attempts=1)
    told = model.seen[-1].text
    assert "side by side" in told and "the same calls" in told and "read_process" not in told


def test_an_agent_that_refactors_gets_the_tools_that_its_skill_names(run, model, repo):
    repo.commit({"pkg/__init__.py": "", "pkg/a.py": "A = 1\n"})
    steps = bash(put("pkg/b.py", "import pkg.a")), call("fleet_move_module", source="pkg/a.py", target="pkg/c.py")
    assert run(*steps, hand_in(), skill="backend-refactor").status == "completed"
    assert "import pkg.c" in repo.git("show", "fleet/m:pkg/b.py")


def test_an_agent_works_for_an_async_program(run):
    async def program():
        return run(bash(part("a")), hand_in())

    assert anyio.run(program).status == "completed"


def test_an_agent_runs_out_of_steps(run, model):
    mission = run(*(bash(f"echo {number}") for number in range(9)), max_steps=3, attempts=1)
    assert mission.status == "failed" and "3 steps" in mission.features[0].reason and len(model.seen) == 3


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    ("fault", "said"),
    [("crash", "out of cheese"), ("hang", "hung"), ("flood", "over 100,000 lines"), ("long_line", "over 32 MB")],
)
def test_an_agent_that_fails_is_started_again_with_its_files(fault, said, run, repo):
    agents.configure(timeout=15 if fault == "hang" else 600)
    mission = run(Say([*bash(part("a")).calls, (fault, {})]), hand_in())
    assert mission.status == "completed" and mission.features[0].attempts == 1 and repo.changed() == BOTH
    assert said in notes()


def test_an_agent_that_crashes_on_its_own_session_gets_a_new_one(run, model, repo):
    agents.configure("small", "--crash-on-load")
    mission = run(bash(part("a")), call("crash"), hand_in())
    assert mission.status == "completed" and repo.changed() == BOTH and "# Earlier steps" in model.seen[2].text


def test_submit_waits_for_a_command_of_the_same_reply(run, model, repo):
    agents.configure("small", "--side-by-side")
    mission = run(bash(part("a")), Say([*bash("sleep 3; echo Late > notes.txt").calls, *hand_in().calls]))
    assert mission.status == "completed" and repo.changed() == ["a.py", "notes.txt", "test_a.py"]


def test_submit_is_refused_beside_a_command_that_takes_too_long(run, model, repo, monkeypatch):
    monkeypatch.setattr(tool_calls, "SECONDS_FOR_OTHERS", 0)
    agents.configure("small", "--side-by-side")
    mission = run(Say([*bash(f"sleep 5; {part('a')}").calls, *hand_in().calls]), hand_in())
    assert mission.status == "completed" and repo.changed() == BOTH and "still running" in model.seen[1].last


def test_junk_between_messages_is_passed_over(run):
    assert run(call("junk"), bash(part("a")), hand_in()).status == "completed" and "started again" not in notes()


@pytest.mark.thorough
def test_an_agent_that_keeps_crashing_passes_its_files_to_the_next_attempt(run, model, repo):
    mission = run(bash(part("a")), *[call("crash")] * 4, hand_in())
    assert mission.status == "completed" and mission.features[0].attempts == 2 and repo.changed() == BOTH
    assert "failed 4 times in a row" in model.seen[-1].assignment


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("small", {"command": ["no-such-agent"], "install": "get it"}, "not on the PATH. Install it with `get it`"),
        ("small", {"apis": ["gemini"]}, "Give it a model with the Gemini API"),
        ("small", {"sign_in": True}, "may reach no host"),
        ("small", {"sign_in": True, "hosts": ["localhost"], "sign_in_files": [".small/token"]}, "~/.small/token"),
        ("small", {"command": [""]}, "has no command"),
        ("smal", {}, "Use one of react, claude, codex, gemini, opencode, small"),
    ],
)
def test_an_agent_that_cannot_work_is_refused_before_the_mission_is_stored(name, fields, said, cli, model, repo):
    agents.configure(**fields)
    ended = cli("run", "--task", "Add a.", "--repo", repo.path, "--agent", name)
    assert ended.returncode == 2 and said in " ".join(ended.stderr.split()) and not Fleet().missions()


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"hosts": ["https://localhost"]}, "HOST or HOST:PORT"), ({"files": {"~/../x": ""}}, "a path in the home folder")],
)
def test_a_wrong_value_in_a_table_is_explained_in_words(fields, said):
    agents.configure(**fields)
    with pytest.raises(FleetError, match=said):
        load_settings()


def test_a_table_may_have_numbers_and_paths_as_people_write_them():
    agents.configure(env={"DEBUG": 1, "QUIET": True}, sessions=["~/.small/state/"])
    own = load_settings().agents["small"]
    assert own.env == {"DEBUG": "1", "QUIET": "true"} and own.sessions == (".small/state",)


def test_a_program_that_is_no_agent_gets_its_own_words_shown(run):
    agents.configure(command=["sh", "-c", "echo Usage: something else; echo bad flag >&2; exit 3"])
    with pytest.raises(FleetError, match=r"(?s)bad flag.*Usage: something else.*Check its installation"):
        run()
    assert not Fleet().missions()


def test_the_agents_own_files_never_land(run, repo):
    agents.configure(ignore=[".small/"])
    files = f"{put('.small/log', 'x')} && {put('sub/.small/log', 'x')} && echo x > ~/own && {part('a')} && git add -A"
    assert run(bash(files), hand_in()).status == "completed" and repo.changed() == BOTH


def test_a_message_reaches_the_agent_and_cancel_ends_it(run, model, tmp_path):
    agents.configure("small", mark := f"--mark={tmp_path}")
    first, second = held(), held()
    mission = in_background(lambda: run(first, second))
    until(lambda: model.seen)
    Fleet().steer("m", "Keep it short.")
    first.hold.set()
    until(lambda: len(model.seen) == 2)
    assert "Keep it short." in model.seen[1].last and processes_with(mark)
    Fleet().cancel("m")
    assert mission.result(120).status == "cancelled"
    second.hold.set()
    until(lambda: not processes_with(mark))


def test_the_result_of_a_slow_submit_comes_as_a_message(run, model, monkeypatch):
    monkeypatch.setattr(session, "SECONDS_FOR_A_TOOL", 0)
    mission = run(bash(f"{part('a')} && {unit_test('x', 'False')}"), hand_in(), bash("rm test_x.py"), hand_in())
    assert mission.status == "completed" and len(model.seen) == 4
    assert model.seen[2].body["messages"][-1]["role"] == "user" and "test_x" in model.seen[2].last


@pytest.mark.thorough
@pytest.mark.parametrize("flags", [(), ("--no-load",)])
def test_after_a_kill_the_agent_goes_on_from_its_files(flags, cli, model, repo):
    agents.configure("small", *flags)
    model.play(bash("echo one >> n; echo marker-$((6 * 7))"), bash("true"), gate := held(), bash(part("a")), hand_in())
    child = cli.start("run", "--task", "Add a.", "--repo", repo.path, "--id", "m", "--agent", "small")
    until(lambda: len(model.seen) == 3)
    child.kill()
    child.wait()
    gate.hold.set()
    assert Fleet().resume("m").status == "completed" and repo.git("show", "fleet/m:n") == "one"
    assert ("marker-42\n" in model.seen[3].results) == (not flags) and "echo one" in model.seen[3].text


def test_a_provider_that_is_busy_is_asked_again_and_a_refused_key_stops_the_mission(run, model):
    with pytest.raises(FleetError, match="refused the key") as raised:
        run(Fail(429, "Slow down", {"Retry-After": "0"}), bash(part("a")), Fail(401, f"Wrong key {KEY}"))
    assert KEY not in str(raised.value)
    model.play(hand_in())
    assert Fleet().resume("m").status == "completed"


@pytest.fixture
def signed_in(model, monkeypatch, tmp_path):
    """The agent calls the stand-in as its vendor, with a token of its own, and fleet-rlm has no model."""
    host = model.url.split("/")[2]
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (Path.home() / ".small").mkdir(parents=True)
    (Path.home() / ".small/token").write_text("the-subscription")
    agents.configure(sign_in=True, sign_in_files=[".small/token"], hosts=[host], env={"BASE": model.url})
    for name in ("MODEL", "API_BASE", "API_KEY"):
        monkeypatch.delenv(f"FLEET_RLM_{name}")


def test_an_agent_that_signs_in_reaches_its_vendor_and_no_other_host(signed_in, run, model, repo):
    script = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"][7:])
connection.set_tunnel("localhost", int(os.environ["BASE"].split(":")[2].split("/")[0]))
connection.connect()
"""
    mission = run(bash(f"python3 -c {shlex.quote(script)}"), bash(part("a")), hand_in())
    assert mission.status == "completed" and repo.changed() == BOTH
    assert {seen.headers["authorization"] for seen in model.seen} == {"Bearer the-subscription"}
    assert "403" in model.seen[1].last and "may not connect to localhost" in notes()


def test_an_agent_that_signs_in_cannot_submit_past_a_message(signed_in, run, model):
    first, second = held(part("a")), Say(hand_in().calls, hold=held().hold)
    mission = in_background(lambda: run(first, second, hand_in()))
    until(lambda: model.seen)
    Fleet().steer("m", "Keep it short.")
    first.hold.set()
    until(lambda: len(model.seen) > 1)
    time.sleep(1)  # The turn is cancelled while the agent waits for its vendor.
    second.hold.set()
    assert mission.result(120).status == "completed" and "Keep it short." in model.seen[-1].text


def test_a_limit_on_money_is_refused_for_an_agent_that_signs_in(signed_in, run):
    with pytest.raises(FleetError, match="--max-cost cannot be kept"):
        run(max_cost=1)


def test_doctor_tries_an_agent(cli, model, repo):
    agents.configure()

    def mind(seen):
        return call("fleet_submit", ok=True) if works and "fleet_submit" in seen.text else Say(text="Hello.")

    model.mind = mind
    for works, status, said in ((True, "ok", "starts in the sandbox"), (False, "failed", "did not call `submit`")):  # noqa: B007
        checks = json.loads(cli("doctor", "--repo", repo.path, "--agent", "small", "--json").stdout)["checks"]
        (check,) = (check for check in checks if check["name"] == "agent")
        assert check["status"] == status and said in check["message"]


@pytest.mark.thorough
def test_an_agent_works_on_daytona(daytona, run, model, repo):
    agents.configure(command=["python3", "-c", agents.SMALL.read_text()])
    mission = run(bash(f"env; {part('a')}"), hand_in(), settings={"sandbox": "daytona"})
    assert mission.status == "completed" and repo.changed() == BOTH and KEY not in model.seen[1].text


def test_an_agent_gets_the_tools_of_the_users_mcp_servers(tickets, run, model):
    run(call("fleet_tickets__look_up", number=7), bash(part("a")), hand_in(), settings={"mcp_config": tickets.listed()})
    assert model.seen[1].last == "Ticket 7 is about rounding."


def test_a_long_tool_name_leaves_room_for_the_agents_prefix(tickets, run, model):
    file = tickets.with_servers(**{"t" * 55: tickets.entry | {"tools": ["look_up"]}})

    def mind(seen):
        (name,) = (name for tool in seen.body["tools"] if "ttt" in (name := tool["function"]["name"]))
        assert len(name.replace("fleet_", "mcp__fleet__")) == 64
        return hand_in(successState="failure") if seen.step else call(name, number=7)

    model.mind = mind
    run(settings={"mcp_config": file}, attempts=1)
    assert model.seen[1].last == "Ticket 7 is about rounding."
