"""Checks what a program brings to `Fleet`: its LM, its optimized agent and its tools.

Each kind loads DSPy or asyncio, which the commands that only read a mission do without.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def prepared(
    program: Any, tools: Sequence[Callable[..., Any]], lm: object, settings: Mapping[str, Any]
) -> tuple[str, Sequence[Callable[..., Any]]]:
    """Return the program's text for workers, and all the tools in a form that a worker's thread can call."""
    text = ""
    if lm is not None:
        from fleet_rlm.runtime.model.endpoint import check_own_lm

        check_own_lm(lm, settings)
    if program is not None:
        from fleet_rlm.runtime.agent.program import own_tools, text_of

        text, tools = text_of(program), [*own_tools(program), *tools]
    if tools:
        from fleet_rlm.runtime.async_tools import in_the_current_loop

        tools = list(map(in_the_current_loop, tools))
    return text, tools
