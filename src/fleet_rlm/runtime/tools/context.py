"""What a tool works with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, NoReturn

from fleet_rlm.domain.sandbox import Process, Result, Sandbox
from fleet_rlm.domain.step import Reply

if TYPE_CHECKING:
    from fleet_rlm.runtime.model.protocol import Prompt
    from fleet_rlm.workspace.services import Services
    from fleet_rlm.workspace.tree import Tree


class ToolError(Exception):
    """The call cannot be done. The model is shown the message, and goes on."""


def _no_install() -> str:
    raise ToolError("Nothing can be installed here.")


def _no_trees() -> NoReturn:
    raise ToolError("There is no repository here.")


def _nobody(question: str) -> str:
    raise ToolError("There is nobody to ask here.")


@dataclass(frozen=True)
class ToolContext:
    """A tool gets this by having a parameter of this type."""

    sandbox: Sandbox
    stop: Event = field(default_factory=Event)
    """Set when the mission is interrupted. Pass it to whatever waits."""
    skill_files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    install: Callable[[], str] = _no_install
    trees: "Callable[[], tuple[Tree, Tree]]" = _no_trees
    """The files at the start, and now."""
    ran: Callable[[str, Result], None] = lambda command, result: None
    """Enters a command in the log that the handoff is checked against."""
    ask: Callable[[str], str] = _nobody
    """A person's answer. Until there is one the attempt is put aside, and afterwards the step's calls run again."""
    complete: "Callable[[Prompt], Reply] | None" = None
    """Calls the model, within the mission's budget."""
    batch_concurrency: int = 8
    services: "Services | None" = None
    processes: list[Process] = field(default_factory=list)
