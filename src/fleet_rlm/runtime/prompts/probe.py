"""The requests with which `doctor` tries a model and an agent."""

from dspy.lm15 import FunctionTool

SYSTEM = "You are being checked for whether you can call tools."
REQUEST = "Call the tool `ready` with ok set to true."
AGENT_REQUEST = "Call the tool `submit` with ok set to true, and do nothing else."
RESULT = "Thank you. Now reply with the word done."


def tool() -> FunctionTool:
    parameters = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    return FunctionTool(name="ready", description="Say that you are ready.", parameters=parameters)
