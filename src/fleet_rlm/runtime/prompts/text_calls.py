"""Tools as text, for a model without native calls. The tags are those that open models are commonly tuned on."""

import json
from collections.abc import Sequence

from dspy.lm15 import FunctionTool

from fleet_rlm.domain.step import ToolCall

_FORMAT = """\
To call a tool, end your reply with one JSON object in these tags, and wait for the result:
<tool_call>
{"name": "TOOL", "arguments": {"ARGUMENT": "VALUE"}}
</tool_call>"""


def system(instructions: str, tools: Sequence[FunctionTool]) -> str:
    listed = (
        json.dumps({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        for tool in tools
    )
    return "\n".join([instructions, "", "<tools>", *listed, "</tools>", _FORMAT])


def call(made: ToolCall) -> str:
    return f"<tool_call>\n{json.dumps({'name': made.name, 'arguments': made.args}, ensure_ascii=False)}\n</tool_call>"


def result(made: ToolCall, output: str) -> str:
    return f"<tool_response name={json.dumps(made.name)}>\n{output}\n</tool_response>"
