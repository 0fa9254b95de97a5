"""How a round's questions are answered: by a flag, by a person, or with the safe answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Literal

from fleet_rlm.domain.errors import Unanswered
from fleet_rlm.domain.mission import AskerOf
from fleet_rlm.domain.refactoring import Choice

Decision = Literal["accept", "revert", "investigate"]


@dataclass(frozen=True)
class Answers:
    yes: bool = False
    asker: AskerOf[Choice] | None = None
    targets: Sequence[str] = ()
    allow: Sequence[str] = ()
    """Patterns of model files that may change."""
    decide: Decision | None = None
    train_steps: int | None = None
    promote: Sequence[str] = ()
    full: bool = False
    stop: Event = field(default_factory=Event)

    def ask(self, choice: Choice) -> str:
        """Return the answer; an empty one means the safe one. Raises `Unanswered` if nobody is there."""
        while not self.yes:
            if (said := self.asker and self.asker(choice, lambda: not self.stop.is_set())) is None:
                raise Unanswered(choice)
            said = said.strip() or choice.safe
            if not choice.options:
                return said
            if len(meant := [option for option in choice.options if option.startswith(said.lower())]) == 1:
                return meant[0]
        return choice.safe
