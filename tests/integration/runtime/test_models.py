"""Each provider at the wire, and each way in which a model call goes wrong."""

import json
import logging
from logging.handlers import BufferingHandler

import pytest
from support.model import KEY, Fail, Say, bash, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.runtime.model.providers import PROVIDERS

HONEST = bash(part("twice"))
ROUTES = {
    "openai": ("/v1/responses", "authorization"),
    "anthropic": ("/v1/messages", "x-api-key"),
    "gemini": (":streamGenerateContent?alt=sse", "x-goog-api-key"),
    "openrouter": ("/v1/chat/completions", "authorization"),
}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.mark.parametrize("provider", ROUTES)
def test_a_providers_usual_key_is_enough(run, model, repo, monkeypatch, provider):
    monkeypatch.setattr(logging.getLogger("dspy"), "handlers", [warnings := BufferingHandler(100)])
    for name in ("MODEL", "API_BASE", "API_KEY"):
        monkeypatch.delenv(f"FLEET_RLM_{name}")
    monkeypatch.setenv(PROVIDERS[provider].keys[0], KEY)
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", model.url)

    mission = run(Say(bash("touch cut-off").calls, cut=True), HONEST, submit())

    path, header = ROUTES[provider]
    last = model.seen[-1]
    assert repo.changed() == ["test_twice.py", "twice.py"]
    assert last.path.endswith(path) and KEY in last.headers[header] and last.text.count("id_2_0") == 2
    assert (mission.usage.input_tokens, mission.usage.output_tokens) == (3000, 300) and mission.usage.cost > 0
    assert "signed-by-provider" in last.text and "$ref" not in last.text and not warnings.buffer


def test_a_server_that_reports_no_usage_still_spends_the_budget(run, model):
    mission = run(Fail(200, {"choices": [{"message": {"content": "Hm."}}]}), HONEST, max_tokens=500)
    assert (mission.status, len(model.seen)) == ("waiting", 1)


def test_anthropics_prompt_cache_is_on(run, model):
    run(HONEST, submit(), settings={"model": "anthropic/claude-sonnet-5-5"})
    assert model.seen[1].body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize("name", ["ollama/some-model:7b", "openai/org/some-model"])
def test_a_local_server_needs_no_key_and_gets_native_tools(run, model, monkeypatch, name):
    monkeypatch.delenv("FLEET_RLM_API_KEY")
    mission = run(HONEST, submit(), settings={"model": name, "api_base": model.url.removesuffix("/v1")})
    first = model.seen[0]
    assert (first.path, first.body["model"]) == ("/v1/chat/completions", name.partition("/")[2]) and first.body["tools"]
    assert (mission.status, mission.usage.cost) == ("completed", None)


@pytest.mark.parametrize(
    "refusal", [None, Fail(400, "tiny does not support tools"), Fail(500, "tools param requires --jinja")]
)
def test_tools_go_as_text_when_asked_for_or_refused(run, model, refusal):
    model.refuse = lambda seen: refusal if seen.body.get("tools") else None
    says = [
        Say(text=f"Next.\n<tool_call>{json.dumps({'name': name, 'arguments': args})}</tool_call>")
        for name, args in (*HONEST.calls, *submit().calls)
    ]
    mission = run(Say(text='<tool_call>{"name": '), *says, settings={"tool_calls": "auto" if refusal else "text"})
    last = model.seen[-1]
    assert mission.status == "completed" and "tools" not in last.body and "[exit 0]" in last.last
    assert '"name": "edit_file"' in last.body["messages"][0]["content"]


FAULTS = {
    "rate limit": [Fail(429, headers={"Retry-After": "0.1"})] * 6,
    "server errors": [Fail(500), Fail(529, "Overloaded"), Fail(502, b"<html>Bad gateway</html>")],
    "dropped": [Fail(0)],
    "a limit on the key": [Fail(429, "Rate limit exceeded for this API key")],
    "half a body": [Fail(200, b'{"choices": [{"mess')],
    "no choices": [Fail(200, {"choices": []})],
    "error in a 200": [Fail(200, "Provider returned error")],
    "empty": [Say()],
    "prose": [Say(text="I would run the tests now. \ud800")] * 3,
    "garbled": [Say([("bash", "not json")])],
    "repairable": [Say([("bash", '{"command": "touch wrong')])],
}


@pytest.mark.thorough(after=4)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_no_work(run, repo, fault):
    mission = run(HONEST, *FAULTS[fault], submit())
    assert mission.features[0].attempts == 1 and repo.changed() == ["test_twice.py", "twice.py"]


OVERFLOWS = {
    "openai": Fail(400, {"error": {"message": "Too long", "code": "context_length_exceeded"}}),
    "an older llama.cpp": Fail(500, "the request exceeds the available context size, try increasing it"),
    "a proxy": Fail(413, b"<html>Request Entity Too Large</html>"),
    "unheard of": Fail(422, {"detail": "Eingabe zu lang"}),
}


@pytest.mark.parametrize("server", OVERFLOWS)
@pytest.mark.thorough(after=2)
def test_a_full_context_is_compacted_rarely_in_any_wording(run, model, server):
    model.refuse = lambda seen: OVERFLOWS[server] if len(seen.text) > 50_000 else None
    mission = run(*(bash(f"seq {n}000 {n}600") for n in range(10, 35)), HONEST, submit())
    assert (mission.status, mission.features[0].attempts) == ("completed", 1)
    assert 27 < len(model.seen) <= 34 and "Add twice." in model.seen[-1].text


def test_a_known_context_size_is_kept_without_a_refusal(run, model):
    run(*(bash(f"seq {n}000 {n}600") for n in range(10, 14)), HONEST, submit(), settings={"context_tokens": 2500})
    assert "10600" not in "".join(model.seen[4].results) and "13600" in model.seen[4].results[-1]


def test_each_prompt_extends_the_one_before(run, model):
    run(Say(text="Hm."), Say(HONEST.calls, text="First the code."), bash("ls"), submit())
    for old, new in zip(model.seen, model.seen[1:], strict=False):
        assert new.body["messages"][: len(old.body["messages"])] == old.body["messages"]
    assert "First the code." in model.seen[-1].text


@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        (Fail(401, f"Incorrect key {KEY}"), "refused the key.*FLEET_RLM_API_KEY"),
        (Fail(404, "No such model"), "FLEET_RLM_MODEL"),
        (Fail(400, "Unknown parameter"), "Unknown parameter"),
    ],
)
def test_a_refusal_at_the_start_leaves_nothing_behind(run, model, repo, refusal, said):
    with pytest.raises(FleetError, match=said) as raised:
        run(refusal)
    assert KEY not in str(raised.value) and len(model.seen) == 1
    assert run(HONEST, submit()).status == "completed"


def test_an_outage_pauses_the_mission_and_loses_nothing(run, model):
    with pytest.raises(FleetError, match="fleet-rlm resume m"):
        run(HONEST, Fail(503), settings={"model_patience": 0})
    model.play(submit())
    assert Fleet().resume("m").status == "completed" and len(model.seen[-1].results) == 1


@pytest.mark.live
def test_a_real_model_lands_the_demo():
    assert Fleet().demo(live=True).status == "completed"


def test_a_resumed_mission_keeps_its_model_unless_told_otherwise(run, model):
    run(HONEST, bash("ls"), submit(), max_tokens=1000, settings={"model": "openai/chosen"})
    Fleet().resume("m", max_tokens=2000)
    Fleet(model="openai/other").resume("m", max_tokens=10**6)
    assert [request.body["model"] for request in model.seen] == ["chosen", "chosen", "other"]


def test_an_overflow_that_mentions_tools_does_not_turn_them_off(run, model):
    with pytest.raises(FleetError, match="context"):
        run(Fail(400, "The maximum context length is 8000 tokens, and you sent 1000 of tool input"))
    assert len(model.seen) == 1


def test_a_resumed_mission_is_not_given_another_providers_key(run, model, monkeypatch):
    run(HONEST, submit(), max_total_steps=1)
    monkeypatch.delenv("FLEET_RLM_API_BASE")
    monkeypatch.setenv("FLEET_RLM_MODEL", "anthropic/x")
    assert Fleet().resume("m", max_total_steps=2).status == "completed" and KEY not in str(model.seen[-1].headers)
