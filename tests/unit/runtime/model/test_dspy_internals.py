"""What we rely on inside DSPy. A test that fails after an upgrade names a workaround to adapt or to delete."""

import logging
import os
import subprocess
import sys
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import dspy
import pytest
from dspy._vendor.lm15 import registry
from dspy.lm15 import Message, Request
from dspy.predict import rlm
from dspy.predict.rlm import _strip_code_fences
from dspy.utils.callback import BaseCallback
from support.model import Say, bash

from fleet_rlm.evaluation import search
from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.model.providers import PROVIDERS, route_of
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.prompts import long_context
from fleet_rlm.runtime.settings import load_settings

PROMPT = Prompt("Be brief.", "Hello.", (), ())


def live(**settings):
    return LiveModel(Endpoint.of(load_settings(**settings)), RateLimiter())


def test_the_catalogue_is_not_downloaded_and_the_environment_is_left_as_it_was(model):
    program = """
import os
from dspy.clients.model_metadata import source_info
from fleet_rlm.runtime.model.dspy_internals import catalogue_entry
print(catalogue_entry("openai", "gpt-4o")["max_input_tokens"], source_info()["is_env_forced"])
print("LITELLM_LOCAL_MODEL_COST_MAP" in os.environ)
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    env["LITELLM_MODEL_COST_MAP_URL"] = model.url
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["128000", "True", "False"]


def test_only_a_listed_model_has_a_cost(model):
    model.play(Say(text="Hi."), Say(text="Hi."))
    assert live(model="openai/gpt-4o").complete(PROMPT).usage.cost == pytest.approx(0.0035)
    assert live().complete(PROMPT).usage.cost is None


def test_our_providers_keys_are_the_ones_that_dspy_knows():
    for name, provider in PROVIDERS.items():
        assert provider.keys == registry.PROVIDERS[route_of(name, "x", None)].access.env_keys


def test_a_module_needs_an_lm_even_if_its_adapter_calls_none():
    class Fixed(dspy.Adapter):
        def __call__(self, *args, **kwargs):
            return [{"answer": "Yes."}]

    predict = dspy.Predict("question -> answer")
    with dspy.context(adapter=Fixed(), lm=None), pytest.raises(ValueError, match="No LM"):
        predict(question="Well?")
    with dspy_internals.driven_by(Fixed()):
        assert predict(question="Well?").answer == "Yes."


def test_the_warning_about_a_cut_reply_is_dropped_for_our_calls_alone(model, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dspy"), "handlers", [warnings := BufferingHandler(100)])
    model.play(*[Say(text="Hi", cut=True)] * 2)
    ours = live()
    assert ours.complete(PROMPT).fault == "truncated" and not warnings.buffer
    ours.lm(Request(model=ours.lm.model, messages=(Message.user("Hello."),)))
    assert "truncated" in warnings.buffer[0].getMessage()


def test_our_call_sends_what_dspys_does_and_callbacks_see_it(model):
    class Listener(BaseCallback):
        def on_lm_start(self, call_id, instance, inputs):
            heard.append(inputs["prompt"])

    model.play(Say(text="Hi."), Say(text="Hi."))
    lm, heard = live().lm, []
    turns = tuple((Message.assistant if n % 2 else Message.user)(f"Turn {n}.") for n in range(9))
    request = Request(model=lm.model, system="Be brief.", messages=turns)
    with dspy.context(callbacks=[Listener()]):
        assert dspy_internals.call(lm, request).message == lm(request).message
    assert model.seen[0].body == model.seen[1].body and heard == [request, request]


@pytest.mark.parametrize("place", [0, 6, 8])
def test_invalid_text_in_the_first_or_a_new_message_is_refused(model, place):
    lm, turns = live().lm, tuple(Message.user("\ud800" if n == place else "Hello.") for n in range(9))
    with pytest.raises(ValueError, match="not valid Unicode"):
        dspy_internals.call(lm, Request(model=lm.model, messages=turns))
    assert not model.seen


def test_a_stream_gets_the_chunks_of_a_reply(model):
    model.play(Say(bash("ls").calls, text="Looking."))
    streams = []
    live().streamed_to(streams.append).complete(PROMPT)
    assert (streams[-1].text, streams[-1].names) == ("Looking.", {0: "bash"})
    assert streams[-1].arguments == {0: '{"command": "ls"}'}


def test_rlm_cuts_code_at_a_fence_in_a_string_unless_it_is_hidden():
    code = 'text = """\n```\nquoted\n```\n"""'
    assert _strip_code_fences(code) == "quoted"
    assert dspy_internals.restore_fences(_strip_code_fences(dspy_internals.hide_fences(code))) == code


def test_rlm_describes_llm_query_on_the_line_that_we_replace():
    theirs = dspy.RLM("question -> answer").generate_action.signature.instructions
    (promise,) = set(theirs.splitlines()) - set(long_context.adapt_instructions(theirs).splitlines())
    assert promise.startswith("- `llm_query(prompt)`")


def test_rlm_warns_through_the_logger_that_we_mute():
    assert rlm.logger.name == "dspy.predict.rlm"


def test_gepa_draws_progress_bars_unless_they_are_silenced(capsys):
    def optimize():
        trial = SimpleNamespace(score=0.5, feedback="Try harder.", actions=())
        examples = [dspy.Example(id="a", task="Add a.").with_inputs("id", "task")]
        optimizer = dspy.GEPA(
            metric=search._metric, max_metric_calls=3, instruction_proposer=lambda candidate, **_: candidate
        )
        optimizer.compile(search._Worker("Build it.", lambda *_: trial), trainset=examples, valset=examples)
        return "".join(capsys.readouterr())

    with dspy_internals.without_progress_output():
        assert optimize() == ""
    assert "%|" in optimize()
