"""A program's own `dspy.LM` keeps its options, and is called as safely as a model that the settings name."""

import dspy
import pytest
from dspy import lm15
from support.live import CLAUDE, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, Talk
from support.model import KEY, Fail, Say, bash, held

from fleet_rlm import FleetError
from fleet_rlm.domain.errors import Outage

LS = bash("ls")


def talk(model, name, **options):
    kind = {"model_type": "chat"} if name == LOCAL else {}
    return Talk(model, lm=dspy.LM(name, **{"api_base": model.url, "api_key": KEY} | kind | options))


@pytest.mark.parametrize("name", [GPT, CLAUDE, GEMINI, ROUTED_CLAUDE])
def test_signed_thinking_goes_back(model, name):
    own = talk(model, name)
    assert own.turn(LS).calls and own.turn(LS).calls and "signed-by-provider" in own.sent.text


def test_tools_are_not_strict_on_responses(model):
    talk(model, GPT).turn(LS)
    assert model.seen[0].body["tools"][0]["strict"] is False


@pytest.mark.parametrize("name", [CLAUDE, ROUTED_CLAUDE])
def test_claude_is_cached(model, name):
    talk(model, name).turn(LS)
    assert '"cache_control"' in model.seen[0].text


def test_geminis_wait_is_kept_to(model):
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota", "details": [{"retryDelay": "2s"}]}
    own = talk(model, GEMINI)
    assert own.turn(Fail(429, {"error": error}), LS).calls and own.waits == [2]


def test_a_refusal_in_a_stream_is_shown(model):
    reply = talk(model, LOCAL).turn(Say(refusal="I will not."))
    assert (reply.fault, reply.text) == ("refused", "I will not.")


def test_a_server_that_ignores_stream_is_asked_once(model):
    model.can_stream = False
    assert talk(model, LOCAL).turn(LS).calls and len(model.seen) == 1


@pytest.mark.parametrize("name", [LOCAL, GPT])
def test_its_timeout_holds(model, name):
    own, late = talk(model, name, timeout=0.5), held()
    assert own.turn(late, LS).calls[0].args == {"command": "ls"} and own.waits
    late.hold.set()


def test_a_key_from_the_environment_is_sent_and_never_shown(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := f"{KEY}-usual")
    with pytest.raises(Outage, match="Check ANTHROPIC_API_KEY") as raised:
        Talk(model, lm=dspy.LM(CLAUDE, api_base=model.url)).turn(Fail(401, f"{key} is wrong"))
    assert model.seen[0].headers["x-api-key"] == key and key not in str(raised.value)


@pytest.mark.parametrize("name", [LOCAL, GPT, CLAUDE])
@pytest.mark.parametrize("options", [{"extra_headers": {"X-Team": "shop"}}, {"unheard_of": 1}])
def test_options_that_need_litellm_name_the_extra(model, name, options):
    with pytest.raises(Outage, match=r"dspy\[litellm\]"):
        talk(model, name, **options).turn(LS)


@pytest.mark.parametrize("options", [{"timeout": -1}, {"reasoning_effort": "huge"}, {"functions": [{}]}])
def test_options_that_dspy_cannot_send_are_refused_before_a_call(model, options):
    with pytest.raises(FleetError, match="options of your LM"):
        talk(model, LOCAL, **options)


def test_a_provider_that_the_program_has_declared_is_called(model, monkeypatch):
    access = lm15.AccessPolicy(
        provider="own-shop",
        supports=lm15.EndpointSupport(complete=True, stream=True),
        auth_modes=("bearer",),
        env_keys=("OWN_SHOP_KEY",),
        base_url=model.url,
    )
    monkeypatch.setenv("OWN_SHOP_KEY", KEY)
    lm15.register_provider(lm15.ProviderDefinition.chat(access, compat=lm15.OpenAIChatCompat()))
    try:
        assert Talk(model, lm=dspy.LM("own-shop/small")).turn(LS).calls
    finally:
        lm15.unregister_provider("own-shop")
    assert (model.seen[0].model, model.seen[0].headers["authorization"]) == ("small", f"Bearer {KEY}")
