"""A long history is converted once, and is sent as DSPy alone would send it. That holds only while DSPy converts each
message by itself, so a failure after an upgrade calls for a look at `_may_shorten`."""

import json
from collections import Counter
from dataclasses import replace

import dspy
import pytest
from dspy.lm15 import CacheConfig
from support.live import CLAUDE, DIALECTS, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, Talk
from support.model import KEY, Say, bash

from fleet_rlm.domain.step import Image, Window
from fleet_rlm.runtime.agent import compaction
from fleet_rlm.runtime.model import dspy_internals, history_cache
from fleet_rlm.runtime.model.history_cache import HistoryCache, Omitted

ODD = 'A "quote", a \\, a tab\t, \x00, \u2028, é and 🙂.\n'
OTHER_ROUTES = {
    "azure/gpt-5.6": KEY,
    "bedrock/anthropic.claude-sonnet-5-5": KEY,
    "vertex_ai/gemini-3.8-flash": "ya29.made-up",
    "vertex_ai/claude-sonnet-5-5": "ya29.made-up",
}


@pytest.fixture(autouse=True)
def small_blocks_and_named_clouds(monkeypatch):
    """Without a region and a project, DSPy would search for a cloud's own."""
    monkeypatch.setattr(history_cache, "BLOCK", 3)
    places = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": "us-east5"}
    for name, value in (places | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def converted(monkeypatch):
    """Count how often each message is converted for the cache."""
    counts, convert = Counter(), dspy_internals._converted

    def counting(provider, request, messages):
        counts.update(map(str, messages[1:-1]))
        return convert(provider, request, messages)

    monkeypatch.setattr(dspy_internals, "_converted", counting)
    return counts


def assert_sent_as_without_the_cache(talk, steps):
    prompt = replace(talk.prompt, steps=steps)
    talk.server.play(bash("ls"), bash("ls"))
    talk.live.complete(prompt)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HistoryCache, "shortened", lambda self, request, convert: (request, None))
        talk.live.complete(prompt)
    cached, plain = ((json.dumps(seen.body), seen.headers["content-length"]) for seen in talk.server.seen[-2:])
    assert cached == plain


def take_varied_steps(talk):
    two_calls = Say((*bash("pwd").calls, *bash("id", timeout=5).calls), text="Both.")
    for reply in (bash(f"echo {ODD}"), Say(text="Hm."), two_calls, bash("ls"), bash("ls -l")):
        talk.turn(reply, result=ODD)
        assert_sent_as_without_the_cache(talk, talk.steps)


@pytest.mark.parametrize("name", [*DIALECTS, ROUTED_CLAUDE])
def test_the_same_body_is_sent_as_a_history_grows_and_is_compacted(model, converted, name):
    talk = Talk(model, name, vision=True)
    take_varied_steps(talk)
    talk.steps[2] = talk.steps[2].replace(images=(Image(name="a.png", media_type="image/png", data="iVBORw0KGgo="),))
    talk.steps[3] = talk.steps[3].replace(results=("long " * 100,))
    for window in (Window(), Window(blanked=4), Window(dropped=2, blanked=4), Window()):
        assert_sent_as_without_the_cache(talk, compaction.shown(talk.steps, window))
    assert converted


@pytest.mark.parametrize("name", OTHER_ROUTES)
def test_a_cloud_gets_the_same_body_and_a_body_that_may_be_signed_is_left_whole(model, converted, name):
    take_varied_steps(Talk(model, name, api_base=model.url.removesuffix("/v1"), api_key=OTHER_ROUTES[name]))
    assert bool(converted) != name.startswith("bedrock")


@pytest.mark.parametrize("name", [CLAUDE, GPT, GEMINI, LOCAL])
def test_each_message_is_converted_once_and_dspy_gets_only_the_newest(model, converted, monkeypatch, name):
    talk, sizes, restored = Talk(model, name), [], Omitted.restored
    monkeypatch.setattr(Omitted, "restored", lambda self, body: sizes.append(len(body)) or restored(self, body))
    for number in range(20):
        talk.turn(bash(f"echo {number}"), result=f"{number} " * 1000)
    assert list(converted.values()) == [1] * 36
    assert max(sizes) < int(talk.sent.headers["content-length"]) / 5


def test_a_mark_for_the_prompt_cache_stays_on_the_message_that_a_programs_lm_names(model, converted):
    lm = dspy.LM(GPT, api_base=model.url, api_key=KEY, prompt_cache=CacheConfig(prefix_until_index=0))
    take_varied_steps(Talk(model, GPT, lm=lm))
    assert not converted


@pytest.mark.parametrize("body", [b"[]", b"[mark,mark,]"])
def test_a_body_without_exactly_one_placeholder_is_not_sent(body):
    with pytest.raises(ValueError, match="values to unpack"):
        Omitted(b"mark,", [b"1,"]).restored(body)
