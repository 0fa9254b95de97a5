"""What an agent is asked to do, and how what it submits is checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from fleet_rlm.domain.step import Reply
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.tools.context import ask_nobody
from fleet_rlm.workspace.tree import Tree

MAX_SEND_BACKS = 3
T = TypeVar("T")


class SendBack(Exception):
    """A task's check refuses what was submitted. The model gets the feedback, and goes on."""

    def __init__(self, feedback: str, *, failure: str | None = None) -> None:
        """A refusal with a `failure` counts toward `MAX_SEND_BACKS`. One too many stops the work, with that reason."""
        self.feedback, self.failure = feedback, failure


@dataclass(frozen=True)
class Task(Generic[T]):
    instructions: str
    assignment: str
    """The first user message."""
    tools: Sequence[Callable[..., Any]]
    max_steps: int
    outputs: Mapping[str, Any]
    """The names and types of the arguments of `submit`."""
    check: Callable[[dict[str, Any], int], T]
    """Takes those arguments and the count of earlier refusals. Returns the task's result, or raises `SendBack`."""

    # These reach the tools, as the fields of the same names in `ToolContext`.
    ask: Callable[[str], str] = ask_nobody
    complete: Callable[[Prompt], Reply] | None = None
    skill_files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    batch_concurrency: int = 8

    rules_from: Tree | None = None
    """The commit from which the agent gets a folder's own rules, when it first works in that folder."""
