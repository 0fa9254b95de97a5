"""The two requests with which `doctor` tries a model."""

from dspy.lm15 import FunctionTool

SYSTEM = "You are being checked for whether you can call tools."
REQUEST = "Call the tool `ready` with ok set to true."
RESULT = "Thank you. Now reply with the word done."


def tool() -> FunctionTool:
    parameters = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    return FunctionTool(name="ready", description="Say that you are ready.", parameters=parameters)
