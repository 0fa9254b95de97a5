"""Each way in which a provider fails or declines, in its own words, and what comes of it."""

import json

import pytest
from support import llama_cpp
from support.live import CLAUDE, DIALECTS, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, Talk
from support.model import KEY, Fail, Say, bash

from fleet_rlm.domain.errors import Outage
from fleet_rlm.runtime.model.protocol import BadRequestError, TooLongError

LS = bash("ls")


def claude(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def openai(code, message):
    return {"error": {"message": message, "type": "invalid_request_error", "code": code}}


def google(code, status, message, *details):
    return {"error": {"code": code, "message": message, "status": status, "details": details}}


def routed(code, message, **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


def midway(event):
    return Say(
        bash("rm -rf build/tmp").calls, text="Cleaning up.", edit=lambda events: [*events[: len(events) // 2], event]
    )


def failed(code, message):
    return midway(
        {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": message}}}
    )


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
QUOTA = google(
    429,
    "RESOURCE_EXHAUSTED",
    "You exceeded your current quota, please check your plan and billing details. Quota exceeded for metric: input_token_count, limit: 250000",
    RETRY_INFO,
)
NO_CREDIT = "You exceeded your current quota, please check your plan and billing details."

FINAL = {
    "claude's credit": (
        CLAUDE,
        Fail(400, claude("invalid_request_error", "Your credit balance is too low.")),
        "payment: Your credit",
    ),
    "claude's limit": (
        CLAUDE,
        Fail(400, claude("invalid_request_error", "You have reached your specified API usage limits.")),
        "payment",
    ),
    "claude's key": (CLAUDE, Fail(401, claude("authentication_error", "invalid x-api-key")), "key: invalid x-api-key"),
    "claude's model": (CLAUDE, Fail(404, claude("not_found_error", "model: claude-x")), "not found: model: claude-x"),
    "openai's credit": (GPT, Fail(429, openai("insufficient_quota", NO_CREDIT)), "payment: You exceeded"),
    "openai's credit in a stream": (GPT, failed("insufficient_quota", NO_CREDIT), "payment: You exceeded"),
    "openai's key": (
        GPT,
        Fail(401, openai("invalid_api_key", f"Incorrect API key provided: {KEY}")),
        r"provided: \[key\]",
    ),
    "gemini's key": (GEMINI, Fail(400, google(400, "INVALID_ARGUMENT", "API key not valid.")), "refused the key"),
    "gemini's model": (GEMINI, Fail(404, google(404, "NOT_FOUND", "models/x is not found")), "not found: models/x"),
    "openrouter's credit": (
        ROUTED_CLAUDE,
        Fail(402, routed(402, "This request requires more credits, or fewer max_tokens.")),
        "payment",
    ),
    "openrouter's credit in a stream": (ROUTED_CLAUDE, midway(routed(402, "Insufficient credits")), "payment"),
}


@pytest.mark.parametrize("case", FINAL)
def test_what_no_wait_can_help_is_explained_at_once(model, case):
    name, failure, said = FINAL[case]
    with pytest.raises(Outage, match=said):
        Talk(model, name).turn(failure)
    assert len(model.seen) == 1


PASSING = {
    "claude's rate": (
        CLAUDE,
        Fail(
            429,
            claude("rate_limit_error", "This would exceed 30,000 input tokens per minute. Reduce the prompt length."),
            {"retry-after": "9"},
        ),
        True,
        9,
    ),
    "claude's load": (CLAUDE, Fail(529, claude("overloaded_error", "Overloaded")), True, None),
    "claude's load in a stream": (CLAUDE, midway(claude("overloaded_error", "Overloaded")), True, None),
    "claude's fault in a stream": (CLAUDE, midway(claude("api_error", "Internal server error")), False, None),
    "openai's rate": (
        GPT,
        Fail(429, openai("rate_limit_exceeded", "Rate limit reached on tokens per min"), {"retry-after-ms": "1500"}),
        True,
        1.5,
    ),
    "openai's rate in a stream": (
        GPT,
        failed("rate_limit_exceeded", "Rate limit reached on tokens per min"),
        True,
        None,
    ),
    "openai's fault in a stream": (GPT, failed("server_error", "An error occurred"), False, None),
    "gemini's quota": (GEMINI, Fail(429, QUOTA), True, 37),
    "gemini's quota in a stream": (GEMINI, midway(QUOTA), True, 37),
    "gemini's load": (GEMINI, Fail(503, google(503, "UNAVAILABLE", "The model is overloaded.")), False, None),
    "gemini's deadline": (
        GEMINI,
        Fail(504, google(504, "DEADLINE_EXCEEDED", "Deadline exceeded: context deadline exceeded")),
        False,
        None,
    ),
    "openrouter's rate in a stream": (
        ROUTED_CLAUDE,
        midway(routed(429, "Provider returned error", raw="Token limit exceeded")),
        True,
        None,
    ),
    "openrouter's fault in a stream": (
        ROUTED_CLAUDE,
        midway(routed(502, "Upstream error: the stream of a tool call broke")),
        False,
        None,
    ),
    "an ending in error": (LOCAL, midway({"choices": [{"delta": {}, "finish_reason": "error"}]}), False, None),
    "a wait of a day": (LOCAL, Fail(429, headers={"Retry-After": "86400"}), True, 120),
}


@pytest.mark.parametrize("case", PASSING)
def test_what_may_pass_is_sent_again_unchanged(model, case):
    name, failure, holds_all, wait = PASSING[case]
    talk = Talk(model, name)
    assert [call.args for call in talk.turn(failure, LS).calls] == [{"command": "ls"}]
    assert model.seen[0].body == model.seen[1].body and talk.limiter.held == holds_all
    assert len(talk.waits) == 1 and wait in (None, talk.waits[0])


OVERFLOWS = {
    "claude": (
        CLAUDE,
        Fail(400, claude("invalid_request_error", "prompt is too long: 1000001 tokens > 1000000 maximum")),
    ),
    "claude's bytes": (CLAUDE, Fail(413, claude("request_too_large", "Request exceeds the maximum size"))),
    "openai in a stream": (
        GPT,
        failed("context_length_exceeded", "Your input exceeds the context window of this model."),
    ),
    "openai's minute": (
        GPT,
        Fail(429, openai("rate_limit_exceeded", "Request too large for gpt-5.6 on tokens per min")),
    ),
    "gemini": (
        GEMINI,
        Fail(
            400,
            google(
                400, "INVALID_ARGUMENT", "The input token count (2000000) exceeds the maximum number of tokens allowed"
            ),
        ),
    ),
    "openrouter": (ROUTED_CLAUDE, Fail(400, routed(400, "Provider returned error", raw="prompt is too long"))),
    "openrouter in a stream": (ROUTED_CLAUDE, midway(routed(400, "Provider returned error", raw="prompt is too long"))),
    "llama.cpp": (LOCAL, Fail(400, llama_cpp.overflow(2849, 1024))),
    "llama.cpp in a stream": (LOCAL, midway(llama_cpp.error("Context size has been exceeded."))),
}


@pytest.mark.parametrize("case", OVERFLOWS)
def test_a_full_context_is_known_for_what_it_is(model, case):
    name, failure = OVERFLOWS[case]
    with pytest.raises(TooLongError) as raised:
        Talk(model, name).turn(failure)
    assert raised.type is TooLongError and len(model.seen) == 1


def test_any_other_refusal_shows_the_cause_behind_openrouter(model):
    with pytest.raises(BadRequestError, match=r"Provider returned error.*: Unknown region"):
        Talk(model, ROUTED_CLAUDE).turn(Fail(400, routed(400, "Provider returned error", raw="Unknown region")))


AZURE_FILTER = Fail(
    400,
    openai(
        "content_filter",
        "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
    ),
)
DECLINED = {
    "claude": (CLAUDE, Say(LS.calls, refusal="This looks like malware."), "malware"),
    "responses": (GPT, Say(refusal="I cannot help with that."), "cannot help"),
    "responses' filter": (GPT, Say(LS.calls, ending="content_filter"), "no reason"),
    "openai's policy": (GPT, failed("invalid_prompt", "Your prompt was flagged."), "flagged"),
    "chat": (LOCAL, Say(refusal="I cannot help with that."), "cannot help"),
    "chat's filter": (LOCAL, Say(LS.calls, ending="content_filter"), "no reason"),
    "azure's filter": ("azure/gpt-5.6", AZURE_FILTER, "content management policy"),
    "gemini": (GEMINI, Say(ending="SAFETY"), "SAFETY"),
    "gemini with a reason": (GEMINI, Say(refusal="It holds sensitive words."), "sensitive words"),
    "gemini's prompt": (GEMINI, Say(edit=lambda _: [{"promptFeedback": {"blockReason": "BLOCKLIST"}}]), "BLOCKLIST"),
    "openrouter": (ROUTED_CLAUDE, Fail(403, routed(403, "Your input was flagged for violence")), "flagged"),
}


@pytest.mark.parametrize("case", DECLINED)
def test_a_refusal_is_shown_and_not_asked_again(model, case):
    name, refusal, said = DECLINED[case]
    reply = Talk(model, name).turn(refusal)
    assert (reply.fault, reply.calls, len(model.seen)) == ("refused", (), 1) and said in reply.text


@pytest.mark.parametrize("ending", ["MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"])
def test_geminis_malformed_call_is_a_garbled_reply_that_is_paid_for(model, ending):
    talk = Talk(model, GEMINI)
    reply = talk.turn(Say(ending=ending, refusal="It could not be read."))
    assert reply.fault == "garbled" and reply.usage.cost > 0 and talk.turn(LS).calls and talk.sent.body["tools"]


@pytest.mark.parametrize("send", [midway, lambda body: Fail(500, body)], ids=["in a stream", "as a status"])
@pytest.mark.parametrize(
    "said",
    [
        "Failed to parse input at pos 12: </tool_call>",
        "Failed to parse input at pos 9: <tool_call> the context length cannot support these tools",
        "Invalid diff: now finding less tool calls!",
    ],
)
def test_a_call_that_llama_cpp_cannot_parse_is_a_garbled_reply_whatever_it_quotes(model, send, said):
    talk = Talk(model)
    assert talk.turn(send(llama_cpp.error(said))).fault == "garbled" and not talk.waits
    assert talk.turn(LS).calls and talk.sent.body["tools"]


@pytest.mark.parametrize(
    ("name", "ending"), [*((name, "") for name in DIALECTS), (CLAUDE, "model_context_window_exceeded")]
)
def test_no_call_is_taken_from_a_reply_that_was_cut_at_the_limit(model, name, ending):
    reply = Talk(model, name).turn(Say(bash("rm -rf build").calls, cut=True, ending=ending))
    assert (reply.fault, reply.calls, reply.usage.tokens) == ("truncated", (), 1100)


@pytest.mark.parametrize("name", [CLAUDE, GPT, LOCAL])
def test_broken_arguments_are_not_repaired(model, name):
    reply = Talk(model, name).turn(Say([("bash", '{"command": "rm -rf build')]))
    assert (reply.fault, reply.calls) == ("garbled", ())


BREAKS = {
    "ends early": lambda events: events[:-3] or events[:1],
    "is empty": lambda _: [],
    "holds no JSON": lambda events: [events[0], '{"cho'],
}


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("how", BREAKS)
def test_a_broken_stream_is_asked_for_again(model, name, how):
    reply = Talk(model, name).turn(Say(bash("rm -rf build/tmp").calls, edit=BREAKS[how]), LS)
    assert [call.args for call in reply.calls] == [{"command": "ls"}] and model.seen[0].body == model.seen[1].body


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_that_share_an_index_stay_apart(model, index):
    calls = [
        {"id": id_, "function": {"name": "bash", "arguments": args}} | index
        for id_, args in (("a", json.dumps({"command": "ls"})), ("b", {"command": "pwd"}))
    ]
    reply = Talk(model).turn(
        Say(edit=lambda rest: [*({"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls), *rest])
    )
    assert [call.args["command"] for call in reply.calls] == ["ls", "pwd"]


def test_a_server_that_has_never_replied_is_given_up_on_sooner_than_one_that_has(model):
    talk = Talk(model)
    with pytest.raises(Outage, match=r"4 tries.*FLEET_RLM_API_BASE"):
        talk.turn(*[Fail(0)] * 20)
    assert talk.turn(LS).calls and talk.turn(*[Fail(0)] * 10, LS).calls


def test_a_socks_proxy_is_explained_without_its_password(model, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"socks5://me:secret@127.0.0.1:{model.server_port}")
    talk = Talk(model)
    with pytest.raises(Outage, match=r"socks5.*an http:// proxy") as raised:
        talk.turn(LS)
    assert "secret" not in str(raised.value) and not talk.waits and not model.seen
