"""What the settings put into a request, what is left out when a server refuses it, and what a reply costs."""

from dataclasses import replace

import pytest
from support.live import BASH, CLAUDE, DIALECTS, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, Talk
from support.model import Fail, Say, bash

from fleet_rlm import FleetError
from fleet_rlm.domain.step import Image
from fleet_rlm.runtime.model import lms
from fleet_rlm.runtime.model.protocol import BadRequestError

LS = bash("ls")
HAIKU = "anthropic/claude-haiku-4-5"


def options(seen):
    return seen.body.get("generationConfig", seen.body)


def limit(seen):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    return next(filter(None, map(options(seen).get, names)), None)


@pytest.mark.parametrize(
    "name",
    [
        *DIALECTS, HAIKU, ROUTED_CLAUDE, "anthropic/claude-sonnet-5", "anthropic/claude-sonnet-5-6",
        "anthropic/claude-opus-5-5", "anthropic/claude-sonnet-4-6", "openai/gpt-5", "gemini/gemini-2.5-pro",
        "gemini/gemini-2.5-flash", "gemini/gemini-3.1-pro-preview", "ollama/qwen3",
    ],
)  # fmt: skip
def test_every_level_of_reasoning_is_sent_in_a_form_that_the_model_takes(model, name):
    for level in ("off", "minimal", "low", "medium", "high"):
        assert Talk(model, name, reasoning=level).turn(LS).calls


@pytest.mark.parametrize(
    ("name", "level", "field", "sent"),
    [
        (CLAUDE, "off", "thinking", {"type": "between_tools"}),
        (CLAUDE, "minimal", "output_config", {"effort": "low"}),
        ("anthropic/claude-sonnet-5", "off", "thinking", {"type": "disabled"}),
        ("anthropic/claude-opus-5-5", "off", "output_config", {"effort": "low"}),
        (GPT, "off", "reasoning", {"effort": "none"}),
        (GPT, "minimal", "reasoning", {"effort": "low"}),
        ("openai/gpt-5", "off", "reasoning_effort", "minimal"),
        ("openai/gpt-4o", "off", "reasoning_effort", None),
        (GEMINI, "off", "thinkingConfig", {"thinkingLevel": "low"}),
    ],
)
def test_a_level_that_the_model_lacks_becomes_its_nearest(model, name, level, field, sent):
    Talk(model, name, reasoning=level).turn(LS)
    assert options(model.seen[0]).get(field) == sent


@pytest.mark.parametrize(("name", "setting"), [("openai/gpt-4o", {"reasoning": "high"}), (CLAUDE, {"temperature": 0})])
def test_what_a_model_is_known_to_refuse_is_refused_before_any_call(model, name, setting):
    with pytest.raises(FleetError, match=f"Unset FLEET_RLM_{next(iter(setting)).upper()}"):
        Talk(model, name, **setting)


@pytest.mark.parametrize("name", [HAIKU, "gemini/gemini-2.5-flash", LOCAL])
def test_sampling_and_the_limit_reach_the_provider(model, monkeypatch, name):
    for setting, value in {"TEMPERATURE": "0", "TOP_P": "0.5", "MAX_REPLY_TOKENS": "900"}.items():
        monkeypatch.setenv(f"FLEET_RLM_{setting}", value)
    Talk(model, name).turn(LS)
    sent = options(model.seen[0])
    assert (sent["temperature"], sent.get("top_p") or sent["topP"], limit(model.seen[0])) == (0, 0.5, 900)


@pytest.mark.parametrize(
    ("name", "context", "tokens"),
    [
        (CLAUDE, None, 32_000),
        (GPT, None, 32_000),
        (GEMINI, None, 32_000),
        ("openai/gpt-4o", None, 16_384),
        (LOCAL, None, 16_000),
        (LOCAL, 8000, 2000),
    ],
)
def test_a_reply_has_a_limit_by_default(model, name, context, tokens):
    Talk(model, name, context_tokens=context).turn(LS)
    assert limit(model.seen[0]) == tokens


def test_a_guessed_limit_is_dropped_if_it_is_refused_and_a_chosen_one_is_not(model):
    refusal = Fail(400, "max_tokens must be at most 8192")
    assert Talk(model).turn(refusal, LS).calls and limit(model.seen[-1]) is None
    with pytest.raises(BadRequestError, match="8192"):
        Talk(model, max_reply_tokens=9000).turn(refusal)


def test_headers_and_extra_fields_are_sent_and_a_headers_value_is_never_shown(model, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_HEADERS", '{"X-Team": "team-secret", "Authorization": "Basic abc"}')
    monkeypatch.setenv("FLEET_RLM_EXTRA_BODY", '{"top_k": 20, "chat_template_kwargs": {"enable_thinking": false}}')
    talk = Talk(model)
    talk.turn(Fail(500, "No room for team-secret"), LS)
    assert (talk.sent.headers["x-team"], talk.sent.headers["authorization"]) == ("team-secret", "Basic abc")
    assert (talk.sent.body["top_k"], talk.sent.body["chat_template_kwargs"]) == (20, {"enable_thinking": False})
    assert "No room for [key]" in talk.notes[0]


def test_a_gateway_that_needs_responses_is_told_how(model):
    with pytest.raises(BadRequestError, match="End FLEET_RLM_API_BASE with /responses"):
        Talk(model, GPT, api_base=model.url).turn(LS)
    assert "Function tools with reasoning_effort" in model.faults.pop()
    assert Talk(model, GPT, api_base=model.url, reasoning="off").turn(LS).calls


@pytest.mark.parametrize("name", DIALECTS)
def test_dspys_own_modules_can_call_each_model(model, name):
    model.play(Say(text="Hi."))
    lms.for_programs(Talk(model, name).live.endpoint)("Hello.")
    assert len(model.seen) == 1


@pytest.mark.parametrize("name", DIALECTS)
def test_a_server_that_refuses_streams_is_asked_plainly(model, name):
    model.refuse = lambda seen: (
        Fail(400, "Streaming is not supported") if seen.body.get("stream") or ":stream" in seen.path else None
    )
    talk = Talk(model, name)
    assert talk.turn(LS).calls and talk.turn(Say(LS.calls, cut=True)).fault == "truncated" and len(model.seen) == 3


@pytest.mark.parametrize("name", DIALECTS)
def test_a_server_that_ignores_stream_is_understood(model, name):
    model.can_stream, model.mind = False, lambda _: Say(LS.calls * 2)
    talk = Talk(model, name)
    assert [len(talk.turn().calls) for _ in range(2)] == [2, 2] and len(model.seen) == (2 if name == LOCAL else 3)


def looking(model, name, **settings):
    talk = Talk(model, name, **settings)
    talk.prompt = replace(talk.prompt, tools=(BASH, replace(BASH, name="view_image")))
    talk.turn(LS)
    talk.steps[0] = talk.steps[0].replace(images=(Image(name="a.png", media_type="image/png", data="iVBORw0KGgo="),))
    return talk


@pytest.mark.parametrize("name", [*DIALECTS, ROUTED_CLAUDE])
def test_an_image_reaches_a_model_that_can_see(model, name):
    talk = looking(model, name, vision=True if name == LOCAL else None)
    assert talk.turn(LS).calls and talk.turn(LS).calls and talk.sent.text.count("iVBORw0KGgo=") == 1


def test_a_model_that_cannot_see_gets_neither_images_nor_their_tool(model):
    unlisted, refusing = looking(model, LOCAL), looking(model, LOCAL, vision=True)
    for talk, replies in ((unlisted, [LS]), (refusing, [Fail(500, "image input is not supported"), LS])):
        assert talk.turn(*replies).calls and "iVBOR" not in talk.sent.text and len(talk.sent.body["tools"]) == 1


CACHED = {
    CLAUDE: {"input_tokens": 100, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 0},
    GPT: {"input_tokens_details": {"cached_tokens": 900}, "output_tokens_details": {"reasoning_tokens": 60}},
    GEMINI: {"cachedContentTokenCount": 900, "candidatesTokenCount": 40, "thoughtsTokenCount": 60},
    LOCAL: {"prompt_tokens_details": {"cached_tokens": 900}},
}


@pytest.mark.parametrize("name", DIALECTS)
def test_cached_tokens_have_their_own_price_and_thinking_is_paid_for(model, name):
    talk = Talk(model, name, input_price=10, output_price=50, cached_input_price=2)
    usage = talk.turn(Say(LS.calls, usage=CACHED[name])).usage
    assert (usage.tokens, usage.cost) == (1100, pytest.approx((100 * 10 + 900 * 2 + 100 * 50) / 1e6))


def test_the_caches_prices_follow_from_the_input_price(model):
    cost = Talk(model, "anthropic/claude-x", input_price=10, output_price=50).turn(LS).usage.cost
    assert cost == pytest.approx((400 * 10 + 500 * 1 + 100 * 12.5 + 100 * 50) / 1e6)


def test_claudes_input_is_counted_if_only_the_start_of_the_stream_gives_it(model):
    def edit(events):
        return [*events[:-2], events[-2] | {"usage": {"output_tokens": 100}}, events[-1]]

    talk = Talk(model, CLAUDE)
    assert talk.turn(Say(LS.calls, edit=edit)).usage == talk.turn(LS).usage


def test_claude_is_cached_through_openrouter_which_names_the_cost(model):
    assert Talk(model, ROUTED_CLAUDE).turn(LS).usage.cost == 0.001


@pytest.mark.parametrize(("context", "warnings"), [(4096, 1), (10**6, 0)])
def test_a_server_that_cuts_prompts_is_noticed_once(model, context, warnings):
    model.mind = lambda seen: Say(LS.calls, usage={"prompt_tokens": min(context, len(seen.text) // 4)})
    talk = Talk(model, "ollama/qwen3")
    for _ in range(9):
        talk.turn(result="word " * 900)
    assert sum("OLLAMA_CONTEXT_LENGTH" in note for note in talk.notes) == warnings


@pytest.mark.parametrize("name", ["cache_read_input_tokens", "cache_creation_input_tokens"])
def test_the_messages_api_need_not_give_every_count_of_the_cache(model, name):
    counts = {"input_tokens": 1, "cache_read_input_tokens": 122, "cache_creation_input_tokens": 122, name: None}
    assert Talk(model, CLAUDE).turn(Say(LS.calls, usage=counts)).usage.input_tokens == 123
