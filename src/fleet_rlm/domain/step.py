"""One step of an agent: what the model said, and what came of it."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from fleet_rlm.domain.base import Frozen


class Usage(Frozen):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars; None when the price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.cost for part in (self, other) if part.tokens or part.cost is not None]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=sum(known) if known and len(known) == len(costs) else None,
        )


class ToolCall(Frozen):
    id: str
    name: str
    args: dict[str, Any]


class Reply(Frozen):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    fault: str | None = None
    """Why the reply cannot be acted on: `truncated`, `garbled` or `refused`. Its calls are then left out."""
    usage: Usage = Usage()
    raw_message: dict[str, Any] | None = Field(default=None, alias="sealed")
    """The message as it came, where it holds signed reasoning that the provider wants back unchanged."""


class Image(Frozen):
    """An image as a tool's result."""

    name: str
    media_type: str
    data: str
    """Its bytes, in Base64."""


class Step(Frozen):
    reply: Reply
    results: tuple[str, ...] = ()
    """One for each call."""
    note: str = ""
    """What we told the model after the results."""
    updates: tuple[str, ...] = Field((), exclude_if=lambda updates: not updates)
    """The parts of the note that change the assignment, such as the user's words. Compaction never drops them."""
    message: str = ""
    """In a chat, what the user said. Such a step has no reply."""
    images: tuple[Image, ...] = Field((), exclude_if=lambda images: not images)
    """The images that its calls returned."""
    opening: str = Field("", exclude_if=lambda opening: not opening)
    """In the first step, the message that it answered. A resumed agent is sent the same one."""


def last_reply(steps: Sequence[Step]) -> int | None:
    """Return the index of the last step that holds a reply of the model, and not a user's message."""
    return next((index for index in reversed(range(len(steps))) if not steps[index].message), None)


class Window(Frozen):
    """How much of a history the model is shown. Compaction moves these marks and rewrites nothing."""

    dropped: int = 0
    """Steps before this one appear only in a digest."""
    blanked: int = 0
    """Steps before this one appear without their long results."""
