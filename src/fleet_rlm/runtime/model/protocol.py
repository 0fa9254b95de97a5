"""What the agent needs from a model, whether live or recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dspy.lm15 import FunctionTool

from fleet_rlm.domain.step import Reply, Step


@dataclass(frozen=True)
class Prompt:
    system: str
    opening: str
    """The first user message."""
    steps: Sequence[Step]
    tools: tuple[FunctionTool, ...]
    number: int = 0
    """How many steps came before this one, shown or not."""


class TooLongError(Exception):
    """The server refused a request, and a shorter one may pass."""


class NoReplyError(Exception):
    """There is nothing more to be had in this attempt."""


class Model(Protocol):
    @property
    def context_tokens(self) -> int | None:
        """How much it can read, if that is known."""

    def complete(self, prompt: Prompt) -> Reply:
        """Raises `TooLongError`, `NoReplyError` or a `Pause`."""
