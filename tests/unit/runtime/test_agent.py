import json
import weakref
from types import SimpleNamespace

import dspy
import pytest
from dspy.utils.callback import BaseCallback
from hypothesis import given
from hypothesis import strategies as st
from support.model import call

from fleet_rlm import FleetError, tool_fn
from fleet_rlm.domain.step import Reply, Step, ToolCall, Usage, Window
from fleet_rlm.runtime.agent import compaction, loops
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter
from fleet_rlm.runtime.model.protocol import TooLongError
from fleet_rlm.runtime.model.step_cache import once_per_step
from fleet_rlm.runtime.model.wire import calls_in_text
from fleet_rlm.runtime.prompts import notes, text_calls
from fleet_rlm.runtime.tools import discover_tools, with_builtin_tools


@tool_fn
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def step(command, result=""):
    return Step(reply=Reply(calls=(ToolCall(id="c", name="bash", args={"command": command}),)), results=(result,))


def test_the_built_in_tools_are_found():
    assert {tool.__name__ for tool in discover_tools()} == {
        *("bash", "start_process", "read_process", "stop_process", "install_dependencies"),
        *("read_file_slice", "write_file", "edit_file", "search", "skill_file", "ask_user"),
        *("save_memory", "recall_memory", "list_memory", "load_document", "rlm_query", "restart_services"),
        *("find_references", "move_module", "check_code", "view_image"),
    }


def test_a_users_tool_replaces_a_built_in_one_but_not_submit():
    own = dspy.Tool(add, name="search")
    assert own in with_builtin_tools([own]) and len(with_builtin_tools([own])) == len(discover_tools())
    with pytest.raises(FleetError, match="submit"):
        with_builtin_tools([dspy.Tool(add, name="submit")])


def test_an_optimizer_finds_and_copies_the_predictor():
    agent = FleetAgent(max_iters=7)
    copy = agent.deepcopy()
    ((_, predictor),) = copy.named_predictors()
    predictor.signature = predictor.signature.with_instructions("Rewritten.")
    assert isinstance(copy.react, dspy.ReAct) and copy.react.max_iters == 7
    assert agent.react.react.signature.instructions != "Rewritten."


def test_the_agent_runs_on_dspys_own_settings(model, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    model.play(call("add", a=41), call("submit", assistant_response="It is 42."))
    lm = dspy.LM("openai/gpt-4o", model_type="chat", api_base=model.url, api_key="none", cache=False)
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling=True)):
        result = FleetAgent(tools=[add], max_iters=3)(chat_history=dspy.History(messages=[]), user_message="41 + 1?")
    assert result.assistant_response == "It is 42." and model.seen[1].results == ["42"]


def test_react_runs_our_submit_with_our_instructions_alone_and_dspys_callbacks_see_each_tool():
    @tool_fn
    def describe(instance: str) -> str:
        return instance.upper()

    class Listener(BaseCallback):
        def on_tool_start(self, call_id, instance, inputs):
            heard.append((instance.name, inputs["kwargs"]))

    def complete(prompt):
        prompts.append(prompt)
        name, args = calls[prompt.number]
        return Reply(calls=(ToolCall(id="c", name=name, args=args),))

    heard, prompts, calls = [], [], [("describe", {"instance": "a"}), ("submit", {}), ("submit", {"total": "42"})]
    loop = ReActAdapter(SimpleNamespace(complete=complete, context_tokens=None), lambda _: None)
    agent = FleetAgent([describe], signature=loop.signature("Count.\nThen stop.", {"total": int}))
    with dspy.context(callbacks=[Listener()]):
        loop.run(agent, "Geese.", lambda name, invoke: invoke(None))
    described, refused, accepted = (step.results[0] for step in loop.steps)
    assert (described, accepted) == ("A", '{"total": 42}') and refused.startswith("Error: bad arguments: total")
    assert {(prompt.system, prompt.opening) for prompt in prompts} == {("Count.\nThen stop.", "Geese.")}
    assert heard == calls


def test_the_digest_of_dropped_steps_is_written_once_for_each_compaction(monkeypatch):
    def complete(prompt):
        if len(prompt.steps) > 8:
            raise TooLongError
        assert prompt.opening.endswith(digest(loop.steps[:dropped]) if (dropped := left_out(prompt)) else "Geese.")
        name, args = ("add", {"a": prompt.number}) if prompt.number < 30 else ("submit", {"total": 1})
        return Reply(calls=(ToolCall(id="c", name=name, args=args),))

    def left_out(prompt):
        return prompt.number - len(prompt.steps)

    written, digest = [], notes.digest
    monkeypatch.setattr(notes, "digest", lambda steps: written.append(len(steps)) or digest(steps))
    loop = ReActAdapter(SimpleNamespace(complete=complete, context_tokens=None), lambda _: None)
    agent = FleetAgent([add], signature=loop.signature("Count.", {"total": int}))
    loop.run(agent, "Geese.", lambda name, invoke: invoke(None))
    assert len(loop.steps) == 31 and len(written) == len(set(written)) > 2


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 20_000)), max_size=15))
def test_compaction_ends_never_grows_and_keeps_the_newest_step(sizes):
    steps = [step("x" * said, "y" * heard) for said, heard in sizes]
    window = Window()
    for _ in range(40):
        narrower = compaction.compact(steps, window)
        if narrower is None:
            break
        shown = compaction.shown(steps, narrower)
        assert compaction.size(shown) <= compaction.size(compaction.shown(steps, window))
        assert shown[-1].reply == steps[-1].reply
        window = narrower
    assert narrower is None and len(compaction.shown(steps, window)) <= 1


def test_results_are_blanked_before_any_step_is_dropped():
    steps = [step(f"cat {n}", "y" * 5000) for n in range(10)]
    assert compaction.compact(steps, Window()) == Window(blanked=6, dropped=0)


def test_a_compaction_keeps_a_bounded_number_of_blanked_steps_but_all_that_a_user_said():
    steps = [step(f"cat {n}", "y" * 5000) for n in range(600)]
    window = compaction.compact(steps, Window())
    assert window.blanked - window.dropped == compaction.MAX_BLANKED
    assert compaction.compact([Step(reply=Reply(), message="Hello."), *steps], Window()).dropped == 0


def test_a_window_blanks_older_steps_and_cuts_only_the_newest():
    steps = [step(f"cat {n}", "y" * 5000) for n in range(4)]

    def sizes(steps, window):
        return [len(shown.results[0]) // 1000 for shown in compaction.shown(steps, window)]

    assert sizes(steps, Window(dropped=1, blanked=2)) == [0, 5, 5]
    assert sizes(steps[:3], Window(blanked=3)) == [0, 0, 2]
    assert sizes(steps, Window(blanked=3)) == [0, 0, 0, 5]


def test_what_is_derived_from_a_step_is_made_once_and_goes_with_it():
    derive, one = once_per_step(lambda step: Reply(text=step.results[0])), step("ls", "first")
    derived = weakref.ref(derive(one))
    assert derive(one) is derived() and derive(one.replace(results=("second",))).text == "second"
    del one
    assert derived() is None


def test_a_loop_is_the_same_calls_with_the_same_results():
    assert loops.repeats([step("pytest", f"1 failed in 0.{n}s") for n in range(7)]) == 7
    assert loops.repeats([step("a"), step("b"), step("c")] * 5) == 5
    assert loops.repeats([step("cat log", f"{n} of 9 done") for n in range(7)]) == 1


@given(st.lists(st.dictionaries(st.text(max_size=5), st.text() | st.just("</tool_call><tool_call>")), max_size=3))
def test_calls_as_text_round_trip(arguments):
    written = [text_calls.call(ToolCall(id="", name="tool", args=args)) for args in arguments]
    prose, calls = calls_in_text("\n".join(["Thinking.", *written]), 0)
    assert (prose, [parsed.args for parsed in calls]) == ("Thinking.", arguments)


def test_a_call_as_text_may_be_fenced_or_left_open():
    _, calls = calls_in_text("<tool_call>\n```json\n" + json.dumps({"name": "bash", "args": {"command": "ls"}}), 0)
    assert (calls[0].name, calls[0].args) == ("bash", {"command": "ls"})


def test_a_cost_is_unknown_once_any_part_of_it_is():
    priced, unpriced = Usage(input_tokens=1, cost=0.5), Usage(input_tokens=1)
    assert ((Usage() + priced + priced).cost, (priced + unpriced + priced).cost, (Usage() + Usage()).cost) == (
        1,
        None,
        None,
    )
