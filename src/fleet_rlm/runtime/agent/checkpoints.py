"""Where an agent's loop starts from, and the hooks through which it is stored as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.runtime.prompts import notes


@dataclass
class Checkpoints:
    """Starts with no history and stores nothing. Attempts, chats and the planner each subclass it to be resumable."""

    steps: Sequence[Step] = ()
    window: Window = field(default_factory=Window)
    pending: Reply | None = None
    """A reply that was paid for, and whose calls are still to be run."""
    sent_back: int = 0
    """How often `submit` has been refused. The session keeps it up to date."""
    notice: str = notes.RESTARTED
    """What the model is told when it goes on from an earlier history."""
    opening: str = ""
    """The message that `pending` answered, where no step holds it yet."""

    def new_messages(self) -> str:
        """Return what the user has said since the last call, worded for the model, to join the step that ends."""
        return ""

    def require_messages_read(self) -> None:
        """Raise `SendBack` for a `submit` that was written before the user's latest message."""

    def after_notice(self, steps: Sequence[Step]) -> None:
        """Receive the history of a resumed agent, whose last step now has a longer note."""

    def after_reply(self, step: int, reply: Reply) -> None:
        """Receive a reply of the model, before its calls are run."""

    def before_tool(self) -> None:
        """Return once a tool may change the sandbox."""

    def await_all(self) -> None:
        """Return once all that was received is stored."""

    def after_tool(self, name: str, result: Any) -> Any:
        """Return a tool's result, with anything that the model must know about the saving of its files."""
        return result

    def after_step(self, steps: Sequence[Step], window: Window, *, is_last: bool) -> None:
        """Receive the whole history after each step. The last step is the one whose `submit` was accepted."""
