"""Another agent's request goes to the user's model, and the reply is counted, in each of the four APIs."""

import json
import threading

import pytest
from support.model import KEY, Fail, Say

from fleet_rlm.runtime.model import apis
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.relay import RelayedCall
from fleet_rlm.runtime.settings import load_settings

MESSAGES = [{"role": "user", "content": "Hello"}]
APIS = {
    "chat": ("openai/stand-in", "", {"messages": MESSAGES}),
    "responses": ("openai/gpt-5.6", "/responses", {"input": MESSAGES}),
    "messages": ("anthropic/claude-sonnet-4-5", "", {"messages": MESSAGES, "max_tokens": 9}),
    "gemini": ("gemini/gemini-2.5-pro", "beta", {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}),
}
each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def send(model):
    def send_(api, reply, *, stream=True, settings=None, **fields):
        name, ending, body = APIS[api]
        model.strict = False
        model.play(reply)
        path, own = (":stream" if stream else "", {}) if api == "gemini" else ("", {"stream": stream})
        call = RelayedCall(apis.APIS[api], path, {"cookie": "x"}, json.dumps(body | own | fields).encode())
        endpoint = Endpoint.of(load_settings(model=name, api_base=model.url + ending, **settings or {}))
        return call, call.send(endpoint, threading.Event())

    return send_


@each_api
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_is_counted_and_its_text_is_read(api, stream, send, model):
    _, reply = send(api, Say(text="A reply of several pieces."), stream=stream)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 100)
    assert reply.text == "A reply of several pieces." and "cookie" not in model.seen[0].headers


@each_api
def test_a_stream_that_breaks_off_is_a_failure_that_passes(api, send):
    _, failure = send(api, Say(text="A reply of several pieces.", edit=lambda events: list(events)[:1]))
    assert isinstance(failure, Failure) and failure.kind == "temporary"


def test_a_server_that_counts_nothing_is_charged_an_estimate(send):
    _, reply = send("chat", Say(text="Hi.", edit=lambda events: [event for event in events if "usage" not in event]))
    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0


def test_the_agent_never_sees_a_key_that_an_error_quotes(send):
    call, _ = send("chat", Fail(400, f"Wrong: {KEY}"))
    assert b"Wrong" in call.response.body and KEY.encode() not in call.response.body


def test_the_agent_never_sees_a_headers_token_that_an_error_quotes(send):
    call, _ = send("chat", Fail(400, "Wrong: open-sesame"), settings={"headers": {"X-Gate": "Bearer open-sesame"}})
    assert b"Wrong: [key]" in call.response.body


def test_a_reply_loses_a_real_key_and_keeps_ordinary_words_that_are_also_settings(send):
    site, real = "https://example.invalid/project2", "gate-0123456789abcdef"
    settings = {"api_key": "not-needed", "headers": {"HTTP-Referer": site, "X-Title": "inflection", "X-Gate": real}}
    call, _ = send("chat", Say(text=f"import inflection, not-needed {site} {real}"), stream=False, settings=settings)
    assert f"import inflection, not-needed {site} [key]".encode() in call.response.body


@pytest.mark.parametrize(
    ("api", "own", "remote"),
    [
        ("responses", {"type": "function", "name": "ls"}, {"type": "web_search"}),
        ("responses", {"type": "custom", "name": "patch"}, {"type": "mcp", "server_url": "https://example.invalid"}),
        ("messages", {"name": "ls"}, {"type": "web_fetch_20250910", "name": "web_fetch"}),
        ("gemini", {"functionDeclarations": []}, {"urlContext": {}}),
    ],
)
def test_tools_that_the_provider_would_run_are_left_out(api, own, remote, send, model):
    send(api, Say(text="Hi."), tools=[remote, own], mcp_servers=[{}])
    assert model.seen[0].body["tools"] == [own] and "mcp_servers" not in model.seen[0].body


def test_only_the_user_can_choose_a_dearer_service(send, model):
    dearer = {"service_tier": "priority", "speed": "fast", "fallbacks": ["other"], "search_parameters": {}}
    send("chat", Say(text="Hi."), settings={"extra_body": {"service_tier": "flex"}}, **dearer)
    assert {name: value for name, value in model.seen[0].body.items() if name in dearer} == {"service_tier": "flex"}
