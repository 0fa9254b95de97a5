"""Turns an agent that a DSPy optimizer has tuned into text for a mission's workers."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.source import read_text
from fleet_rlm.runtime.agent.demos import demo_text
from fleet_rlm.runtime.agent.signatures import RLMReActChatSignature
from fleet_rlm.runtime.tools import discover_tools, tool_name

MAX_CHARACTERS = 100_000
_REACTS_OWN_LINES = re.compile(
    r"^(You are an Agent\. Use the supplied tools|Call tools when more information is needed\.$"
    r"|When the final answer is ready, call `submit`|The available tools are: ).*\n?",
    re.MULTILINE,
)
"""These name the outputs and tools that the program had, which are not a worker's."""


def text_of(program: dspy.Module | str | os.PathLike[str]) -> str:
    """Return the instructions and demos of a module, or of the JSON file that its `save` wrote."""
    state = _saved(Path(program)) if isinstance(program, str | os.PathLike) else _state(program)
    predictors = [value for value in (state, *state.values()) if isinstance(value, dict) and "signature" in value]
    if len(predictors) != 1:
        raise FleetError(f"The program has {len(predictors)} predictors. Give one that has one, as a FleetAgent does.")
    try:
        instructions = _REACTS_OWN_LINES.sub("", predictors[0]["signature"]["instructions"])
        demos = [demo_text(number, demo) for number, demo in enumerate(predictors[0].get("demos", ()), 1)]
    except (KeyError, TypeError, AttributeError):
        raise FleetError("The program has no instructions and demos as DSPy saves them. Save it again.") from None
    instructions = instructions.replace(str(RLMReActChatSignature.__doc__), "").strip()
    text = "\n\n".join(filter(None, [instructions, *demos]))
    if len(text) > MAX_CHARACTERS:
        raise FleetError(
            f"The program's instructions and demos have {len(text):,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Optimize it with fewer demos."
        )
    return encodable(text)


def own_tools(program: object) -> list[Callable[..., Any]]:
    """Return the tools of a module's agent, other than ours."""
    agents: list[Any] = (
        [module for _, module in program.named_sub_modules(dspy.ReAct)] if isinstance(program, dspy.Module) else []
    )
    ours = {"submit", *map(tool_name, discover_tools())}
    return [tool for agent in agents for name, tool in agent.tools.items() if name not in ours]


def _state(program: object) -> dict[str, Any]:
    if not isinstance(program, dspy.Module):
        raise FleetError("`program` must be a DSPy module, such as a FleetAgent, or the path of one saved as JSON.")
    return {
        name: {"signature": {"instructions": predictor.signature.instructions}, "demos": predictor.demos}
        for name, predictor in program.named_predictors()
    }


def _saved(file: Path) -> dict[str, Any]:
    fix = "Save the program with `program.save('agent.json')`."
    if file.suffix == ".pkl" or not file.is_file():
        raise FleetError(f"{file} is not a JSON file. {fix}")
    try:
        state = json.loads(read_text(file))
    except ValueError as error:
        raise FleetError(f"{file} is not JSON: {error}. {fix}") from None
    return state if isinstance(state, dict) else {}
