"""The tool that asks the person who started the mission."""

from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_QUESTION = 4000


@tool_fn
def ask_user(context: ToolContext, question: str) -> str:
    """Ask one question that neither the spec nor the repository settles. The answer may take hours. Call it alone."""
    if not 0 < len(question.strip()) <= MAX_QUESTION:
        raise ToolError(f"A question must have 1 to {MAX_QUESTION:,} characters.")
    return context.ask(encodable(question.strip()))
