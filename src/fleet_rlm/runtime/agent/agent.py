"""The agent. It holds no state of a run, so an optimizer can copy it and threads can share it."""

from collections.abc import Callable, Sequence
from typing import Any

import dspy

from fleet_rlm.runtime.agent.signatures import RLMReActChatSignature
from fleet_rlm.runtime.agent.tool import AgentTool, submit_tool
from fleet_rlm.runtime.model.tool_schema import output_fields
from fleet_rlm.runtime.tools import discover_tools


class FleetAgent(dspy.Module):
    """A `dspy.ReAct` over `@tool_fn` tools. Called as any module is, it runs on DSPy's own settings.

    An `AgentSession` adds the sandbox, retries, compaction and the gate on `submit`.
    """

    def __init__(
        self,
        tools: Sequence[Callable[..., Any] | dspy.Tool] | None = None,
        max_iters: int = 100,
        *,
        signature: type[dspy.Signature] = RLMReActChatSignature,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        wrapped = [AgentTool.of(tool) for tool in (discover_tools() if tools is None else tools)]
        self.react = dspy.ReAct(signature, tools=list(wrapped), max_iters=max_iters)
        # ReAct has no parameter for a `submit` of our own. A test in test_agent.py fails if it stops using this one.
        self.react.tools["submit"] = submit_tool(output_fields(signature))

    def forward(self, **inputs: Any) -> dspy.Prediction:
        prediction: dspy.Prediction = self.react(**inputs)
        return prediction
