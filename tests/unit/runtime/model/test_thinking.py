"""Signed reasoning goes back where it is valid, and nowhere else. The stand-in fails a test for any other."""

import itertools
import json
from dataclasses import replace

import pytest
from support.live import BASH, CLAUDE, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, ROUTED_GEMINI, Talk
from support.model import Fail, Say, bash
from support.signatures import MARK

HAIKU = "anthropic/claude-haiku-4-5"
SIGNING = [CLAUDE, HAIKU, GPT, GEMINI, ROUTED_CLAUDE, ROUTED_GEMINI]
LS = bash("ls")


def begun(model, name, reply=LS, **settings):
    talk = Talk(model, name, **settings)
    for _ in range(3):
        talk.turn(reply)
    return talk


def with_call_id(id_):
    def edit(events):
        return [json.loads(json.dumps(event).replace('"id": "id_', f'"id": "{id_}", "was": "')) for event in events]

    return Say(LS.calls, edit=edit)


@pytest.mark.parametrize("name", SIGNING)
@pytest.mark.parametrize("text", ["", "\n\n", "Looking."])
def test_thinking_goes_back_after_a_resume(model, name, text):
    talk = Talk(model, name, after=begun(model, name, Say(LS.calls * 2, text=text)))
    talk.turn(LS)
    assert talk.sent.text.count(MARK) == 3


def test_openrouters_reasoning_goes_back_once_and_with_its_own_reply(model):
    talk = begun(model, ROUTED_GEMINI, with_call_id("same"))
    assert talk.sent.text.count(MARK) == 2
    talk = begun(model, ROUTED_CLAUDE)
    assert not any("think" in (message.get("content") or "") for message in talk.sent.body["messages"])


EDITS = {
    "system": (lambda talk: setattr(talk, "prompt", replace(talk.prompt, system="Be kind.")), 0),
    "opening": (lambda talk: setattr(talk, "prompt", replace(talk.prompt, opening="Look again.")), 0),
    "tools": (lambda talk: setattr(talk, "prompt", replace(talk.prompt, tools=(replace(BASH, description="Go."),))), 0),
    "a dropped step": (lambda talk: talk.steps.pop(0), 0),
    "a shortened result": (lambda talk: talk.steps.insert(1, talk.steps.pop(1).replace(results=("Gone.",))), 2),
}


@pytest.mark.parametrize("name", [CLAUDE, ROUTED_CLAUDE])
@pytest.mark.parametrize("edit", EDITS)
def test_claude_loses_only_the_thinking_behind_an_edit(model, name, edit):
    talk, (change, kept) = begun(model, name), EDITS[edit]
    change(talk)
    talk.turn(LS)
    talk.turn(LS)
    assert talk.sent.text.count(MARK) == kept + 1


@pytest.mark.parametrize("name", [GPT, GEMINI])
def test_other_models_keep_theirs(model, name):
    talk = begun(model, name)
    talk.steps.pop(0)
    talk.turn(LS)
    assert talk.sent.text.count(MARK) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *itertools.permutations([CLAUDE, GPT, GEMINI, ROUTED_GEMINI, LOCAL], 2),
        (HAIKU, CLAUDE),
        ("gemini/gemini-2.5-pro", GEMINI),
    ],
)
def test_another_model_takes_over_the_calls_without_the_thinking(model, old, new):
    talk = Talk(model, new, after=begun(model, old, Say(LS.calls, text="Looking.")))
    assert talk.turn(LS).calls and MARK not in talk.sent.text and talk.sent.text.count("Looking.") == 3


@pytest.mark.parametrize("new", [CLAUDE, GPT])
@pytest.mark.parametrize("id_", ["functions.bash:0", "call_0", "x" * 70])
def test_another_models_call_ids_are_made_acceptable(model, new, id_):
    talk = begun(model, new, after=begun(model, LOCAL, with_call_id(id_)))
    assert talk.steps[0].reply.calls[0].id == id_ and talk.sent.text.count(MARK) == 2


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (CLAUDE, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (GEMINI, "Corrupted thought signature."),
        (GPT, "The encrypted content for item rs_1 could not be verified."),
    ],
)
def test_thinking_that_is_refused_all_the_same_is_left_out(model, name, said):
    talk = begun(model, name)
    assert talk.turn(Fail(400, said), LS).calls and MARK not in talk.sent.text and "left out" in talk.notes[0]


def test_an_older_claude_that_misses_its_thinking_goes_on_without(model):
    talk = Talk(model, HAIKU, reasoning="low", after=begun(model, LOCAL))
    refusal = Fail(400, "When `thinking` is enabled, a final `assistant` message must start with a thinking block")
    assert talk.turn(refusal, LS).calls and "thinking" not in talk.sent.body
