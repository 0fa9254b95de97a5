"""What an ACP agent is told, beside the instructions and the assignment that every worker gets."""

from collections.abc import Collection

from fleet_rlm.domain.step import Step
from fleet_rlm.domain.text import clip, one_line

GO_ON = "Go on with your assignment."
NO_HANDOFF = (
    "Your turn ended without a handoff, so nothing has been handed in. Go on with the work, or call the tool `submit` "
    "of the MCP server `fleet`. If you cannot finish, submit with successState partial or failure, and say why."
)
RESTARTED = "Your process was started again. Your last tool call may not have finished, so check `git status`."
RESULT_FOLLOWS = "This takes a while. End your turn and change nothing: the result will be your next message."
OTHERS_RUN = "Not run: another of your tool calls is still running. Call this again by itself once that has ended."
LOOPING = (
    "You have made the same calls with the same results several times over. Try another way, or submit with "
    "successState failure and say what blocks you. If this goes on, the attempt ends."
)
ENDED = "Your turn is over. Do nothing more."

_TOOLS = """\
# Your tools
Use your own tools to read, edit and run commands. These come from the MCP server `fleet`, so their names may have a \
prefix: {names}. Nobody reads your messages, and only `submit` hands your work in.
Whatever is said above, your tools may run the calls of one reply side by side, so send a call that needs another's \
effect in a later reply. Nor may they bring you a folder's own rules: read any `AGENTS.md` where you work."""


def opening(instructions: str, assignment: str, tools: Collection[str]) -> str:
    return "\n\n".join([instructions, _TOOLS.format(names=", ".join(f"`{name}`" for name in tools)), assignment])


def late_result(tool: str, result: str) -> str:
    return f"The result of your call of `{tool}`:\n{result}"


def last_results(step: Step) -> str:
    """Repeat a step's results. An agent may write them to its session only after we have copied that."""
    results = [
        f"- {call.name} {one_line(' '.join(map(str, call.args.values())), 200)}\n{clip(result, 2000)}"
        for call, result in zip(step.reply.calls, step.results, strict=True)
    ]
    heading = "These calls finished, even if your history says that they were interrupted. Do not repeat them."
    return "\n".join([heading, *results[-10:]]) if results else ""
