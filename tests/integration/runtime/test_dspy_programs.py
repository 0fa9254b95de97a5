"""A DSPy user's own LM, optimized agent, callbacks and async tools work in a mission."""

import asyncio
import json

import dspy
import pytest
from dspy.utils.callback import ACTIVE_CALL_ID, BaseCallback
from mcp import Client
from mcp.server import MCPServer
from support.model import KEY, Say, bash, call, respond, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.runtime.agent.agent import FleetAgent

HONEST, PLAN = bash(part("twice")), [{"id": "f", "description": "Add twice."}]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.fixture
def lm(model):
    return dspy.LM("openai/own", model_type="chat", api_base=model.url, api_key=f"{KEY}-own", temperature=0.3)


def test_an_lm_is_called_with_its_own_options_and_never_from_its_cache(run, model, lm):
    for mission in "ab":
        assert run(HONEST, submit(), settings={"lm": lm}, id=mission).status == "completed"
    assert [(seen.body["model"], seen.body["temperature"]) for seen in model.seen] == [("own", 0.3)] * 4
    assert model.seen[0].headers["authorization"].endswith("-own") and lm.cache


def test_a_mission_on_an_own_lm_is_not_resumed_on_another_model_by_chance(run, model, lm):
    run(HONEST, submit(), settings={"lm": lm}, max_total_steps=1)
    with pytest.raises(FleetError, match=r"Fleet\(lm="):
        Fleet().resume("m", max_total_steps=5)
    assert Fleet(lm=lm).resume("m", max_total_steps=5).status == "completed"


def test_an_lm_with_an_engine_of_its_own_need_not_stream(repo):
    replies = [*HONEST.calls, *submit().calls]

    class Engine:
        def complete(self, request):
            name, args = replies.pop(0)
            message = dspy.lm15.Message.assistant(
                [dspy.lm15.ToolCallPart(id=f"c{len(replies)}", name=name, input=args)]
            )
            return dspy.lm15.Response(None, request.model, message, "tool_call", dspy.lm15.Usage(1, 1))

    assert Fleet(lm=dspy.LM("home-made", engine=Engine()), review="off").run(PLAN, repo=repo.path).status == "completed"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"lm": "openai/x"}, "must be a dspy.LM"),
        ({"lm": dspy.LM("openai/x"), "model": "openai/y"}, "either `lm` or `model`"),
        ({"program": 3}, "must be a DSPy module"),
        ({"program": "absent.json"}, "not a JSON file"),
        ({"program": dspy.Module()}, "0 predictors"),
    ],
)
def test_a_wrong_lm_or_program_is_refused_at_once(given, said):
    with pytest.raises(FleetError, match=said):
        Fleet(**given)


@pytest.mark.parametrize("is_saved", [False, True])
def test_workers_get_an_optimized_agents_instructions_and_demos_also_after_a_resume(run, model, tmp_path, is_saved):
    agent = FleetAgent([])
    (predictor,) = agent.predictors()
    predictor.signature = predictor.signature.with_instructions(f"Use {{birds}}.\n{predictor.signature.instructions}")
    calls = dspy.ToolCalls.from_dict_list([{"name": "bash", "args": {"command": "ls wren"}}])
    predictor.demos = [dspy.Example(user_message="Add thrice.", tool_calls=calls, augmented=True)]
    agent.save(tmp_path / "agent.json")
    run(HONEST, submit(), settings={"program": tmp_path / "agent.json" if is_saved else agent}, max_total_steps=1)
    assert Fleet().resume("m", max_total_steps=5).status == "completed"
    system = model.seen[-1].body["messages"][0]["content"]
    assert all(words in system for words in ("Use {birds}.", "user_message: Add thrice.", "ls wren"))
    assert "assistant_response" not in system and "augmented" not in system


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def is_right(example, prediction, *_, **__):
    return float(prediction.assistant_response == example.assistant_response)


@pytest.fixture
def compiled(model, monkeypatch):
    """Runs a real optimizer on an agent that adds, and that answers rightly once it is told to count with care."""
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    lm = dspy.LM("openai/gpt-4o", model_type="chat", api_base=model.url, api_key=KEY, cache=False)

    def mind(seen):
        if "tools" not in seen.body:
            return Say(text=json.dumps({"new_instruction": "Count with care."}))
        return respond("42" if "with care" in seen.text else "43") if seen.results else call("add", a=41, b=1)

    def compile_(make_optimizer, question):
        example = dspy.Example(chat_history=dspy.History(messages=[]), user_message=question, assistant_response="42")
        model.mind, trainset = mind, [example.with_inputs("chat_history", "user_message")]
        with dspy.context(lm=lm):
            program = make_optimizer(lm).compile(FleetAgent([add], max_iters=3), trainset=trainset)
        model.mind, model.seen = None, []
        return program

    return compile_


@pytest.mark.parametrize("is_saved", [False, True])
def test_workers_get_the_demos_that_bootstrap_few_shot_made(run, model, compiled, tmp_path, is_saved):
    program = compiled(lambda _: dspy.BootstrapFewShot(metric=is_right), "Add 41 and 1 with care.")
    program.save(file := tmp_path / "agent.json")
    settings = {"program": file, "tools": [add]} if is_saved else {"program": program}
    assert run(call("add", a=1, b=2), HONEST, submit(), settings=settings).status == "completed"
    example = 'user_message: Add 41 and 1 with care.\ncall: add {"a": 41, "b": 1}\nresult: 42\nassistant_response: 42'
    assert model.seen[0].body["messages"][0]["content"].partition("## Example 1\n")[2].split("\n\n")[0] == example
    assert model.seen[1].results == ["3"]


def test_workers_get_the_instructions_that_gepa_wrote(run, model, compiled, tmp_path):
    def gepa(lm):
        return dspy.GEPA(is_right, max_metric_calls=4, reflection_lm=lm, reflection_minibatch_size=1, num_threads=1)

    compiled(gepa, "Add 41 and 1.").save(file := tmp_path / "agent.json")
    assert run(HONEST, submit(), settings={"program": file}).status == "completed"
    assert "# Further instructions\nCount with care." in model.seen[0].body["messages"][0]["content"]


class Tracer(BaseCallback):
    def __init__(self):
        self.paths = {}

    def start(self, call_id, name):
        self.paths[call_id] = (*self.paths.get(ACTIVE_CALL_ID.get(), ()), name)

    def on_module_start(self, call_id, instance, inputs):
        self.start(call_id, type(instance).__name__)

    def on_lm_start(self, call_id, instance, inputs):
        self.start(call_id, "LM")

    def on_tool_start(self, call_id, instance, inputs):
        self.start(call_id, instance.name)


def test_callbacks_see_one_tree_of_calls(run):
    with dspy.context(callbacks=[tracer := Tracer()]):
        run(HONEST, submit())
    agent, paths = ("FleetMission", "FleetAgent", "ReAct"), list(tracer.paths.values())
    assert all(path[0] == "FleetMission" for path in paths) and paths.count((*agent, "Predict", "LM")) == 2
    assert {(*agent, "bash"), (*agent, "submit")} <= set(paths)


async def today() -> str:
    """The date."""
    await asyncio.sleep(0)
    return "1 May"


def test_an_async_tool_is_awaited(run, model):
    run(call("today"), HONEST, submit(), settings={"tools": [today]})
    assert model.seen[1].results == ["1 May"]


@pytest.mark.thorough
def test_an_async_tool_works_while_the_mission_blocks_the_callers_loop(run, model):
    async def main():
        run(call("today"), HONEST, submit(), settings={"tools": [dspy.Tool(today)]})

    asyncio.run(main())
    assert model.seen[1].results == ["1 May"]


def test_an_mcp_tool_runs_in_its_sessions_loop(model, repo):
    server = MCPServer("sums")

    @server.tool()
    def total(numbers: list[int], start: int = 0) -> int:
        """Add numbers."""
        return start + sum(numbers)

    async def main():
        async with Client(server) as client:
            tools = [dspy.Tool.from_mcp_tool(client, tool) for tool in (await client.list_tools()).tools]
            await asyncio.to_thread(Fleet(tools=tools).run, PLAN, repo=repo.path)

    model.play(call("total", numbers=json.dumps([1, 2]), start=None), HONEST, submit())
    asyncio.run(main())
    assert model.seen[1].results == ["3"]


def test_a_resumed_worker_gets_the_same_opening_and_is_told_what_has_changed(run, model):
    run(HONEST, submit(), max_total_steps=1, max_steps=20)
    Fleet().resume("m", max_total_steps=5, max_steps=30)
    assert model.seen[1].assignment == model.seen[0].assignment and "You have 30 steps" in model.seen[1].last
