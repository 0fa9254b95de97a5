"""What the agent needs from a model, whether live or recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Protocol

from fleet_rlm.domain.step import Reply, Step

if TYPE_CHECKING:  # Commands that call no model start without DSPy.
    from dspy.lm15 import FunctionTool

    from fleet_rlm.runtime.model.endpoint import Endpoint
    from fleet_rlm.runtime.model.failures import Failure


class Relayed(Protocol):
    def send(self, endpoint: "Endpoint", stop: Event) -> "Reply | Failure":
        """Make the call once."""


@dataclass(frozen=True)
class Prompt:
    system: str
    opening: str
    """The first user message."""
    steps: Sequence[Step]
    tools: "tuple[FunctionTool, ...]"
    number: int = 0
    """How many steps came before this one, shown or not."""
    relayed: "Relayed | None" = None
    """A request that another agent wrote. It is sent in the place of all the rest."""


class TooLongError(Exception):
    """The server refused a request, and a shorter one may pass."""


class BadRequestError(TooLongError):
    """The server refused a request for a reason that we do not know. Length is one, since its wordings are many."""

    SHORTER_TRIES = 2


class NoReplyError(Exception):
    """The model has no further reply for this attempt, as at the end of a recording."""


class Model(Protocol):
    @property
    def context_tokens(self) -> int | None:
        """The size of its context window, if that is known."""

    def complete(self, prompt: Prompt) -> Reply:
        """Return the model's next reply. Raises `TooLongError`, `NoReplyError` or a `Pause`."""
