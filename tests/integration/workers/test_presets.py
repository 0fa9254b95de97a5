"""The makers' own agents, in a sandbox with no network, against a scripted model."""

import json

import pytest
from support import agents
from support.model import KEY, Say, call
from support.repos import LIGHT, Repo, part, unit_test

from fleet_rlm import Fleet
from fleet_rlm.domain.events import Replied, ToolCalled, ToolReturned
from fleet_rlm.workers.acp import proxy, session

SHELLS = {
    "opencode": lambda command: call("bash", command=command, description="A step"),
    "claude": lambda command: call("Bash", command=command),
    "codex": lambda command: call("exec_command", cmd=command),
    "gemini": lambda command: call("run_shell_command", command=command),
}
PREFIXES = {"opencode": "fleet_", "claude": "mcp__fleet__", "codex": "mcp__fleet/", "gemini": "mcp_fleet_"}
MODELS = {
    "chat": ("openai/stand-in", ""),
    "responses": ("openai/gpt-5.6", "/responses"),
    "messages": ("anthropic/claude-sonnet-4-5", ""),
    "gemini": ("gemini/gemini-2.5-pro", "beta"),
}
OTHERS = [
    pytest.param(name, api, marks=pytest.mark.presets)
    for name, api in (("claude", "messages"), ("codex", "responses"), ("gemini", "gemini"))
]
BREAK = unit_test("broken", "False")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.fixture
def use(model, monkeypatch):
    """Set up an agent with a model of this API. Gives a function that plays replies to its calls with tools."""

    def use_(name, api):
        agents.install(name, monkeypatch)
        monkeypatch.setenv("FLEET_RLM_AGENT", name)
        monkeypatch.setenv("FLEET_RLM_MODEL", MODELS[api][0])
        monkeypatch.setenv("FLEET_RLM_API_BASE", model.url + MODELS[api][1])
        model.strict = False  # What these agents send is their makers' concern.
        model.refuse = lambda seen: None if seen.body.get("tools") else Say(text="{}")
        return SHELLS[name], lambda tool, **args: call(PREFIXES[name] + tool, **args)

    return use_


def steps(model):
    return [seen for seen in model.seen if seen.body.get("tools")]


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(("name", "api"), [*(("opencode", api) for api in MODELS), *OTHERS])
def test_an_agent_is_sent_back_in_its_own_session_and_lands(name, api, use, model, repo):
    shell, ours = use(name, api)
    submit, events = ours("submit", handoff={"salientSummary": "Added a."}), []
    first = Say(shell(f"{part('a')} && {BREAK} && env").calls, text="I add it.")
    model.play(first, submit, shell("rm test_broken.py"), submit)
    mission = Fleet(on_event=lambda event: events.append(event.data)).run(task="Add a.", repo=repo.path, id="m")
    assert mission.status == "completed" and repo.changed() == ["a.py", "test_a.py"]
    assert "test_broken" in steps(model)[2].text.partition("Rejected")[2] and len(steps(model)) == 4
    assert all(KEY in json.dumps(seen.headers) and KEY not in seen.text for seen in model.seen)
    assert mission.usage.input_tokens == 1000 * len(model.seen)
    calls = [
        (event.step, event.tool, event.gist.rpartition("&& ")[2]) for event in events if isinstance(event, ToolCalled)
    ]
    assert calls == [(1, "bash", "env"), (2, "submit", ""), (3, "bash", "rm test_broken.py"), (4, "submit", "")]
    assert "FLEET_JOB=" in next(event.output for event in events if isinstance(event, ToolReturned))
    assert "I add it." in [event.text for event in events if isinstance(event, Replied)]


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "api"), [("opencode", "chat"), *OTHERS])
def test_an_agent_is_steered_asks_and_loads_its_session_in_a_new_sandbox(name, api, use, model, repo, monkeypatch):
    monkeypatch.setattr(proxy, "KEEP_ALIVE", 0.01)
    monkeypatch.setattr(session, "SECONDS_FOR_A_TOOL", 0.01)
    shell, ours = use(name, api)
    ask = "ask_user_question" if name == "gemini" else "ask_user"
    script = [shell(f"{part('a')} && echo marker-$((6 * 7))"), ours(ask, question="Which name?")]
    script += [ours("submit", handoff={"salientSummary": "Added a."})]

    def mind(seen):
        if len(steps(model)) == 1:
            Fleet().steer("m", "Keep it short.")
        return script.pop(0)

    model.mind = mind
    (question,) = Fleet().run(task="Add a.", repo=repo.path, id="m").questions
    assert question.text == "Which name?"
    assert "Keep it short." in steps(model)[1].text
    Fleet().answer("m", "Call it a.")
    assert Fleet().resume("m").status == "completed" and repo.changed() == ["a.py", "test_a.py"]
    last = steps(model)[-1].text
    assert "Call it a." in last and "marker-42" in last and "# Earlier steps" not in last
