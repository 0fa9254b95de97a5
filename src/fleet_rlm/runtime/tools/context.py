"""What a tool works with."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NoReturn

from fleet_rlm.domain.sandbox import Process, Result, Sandbox
from fleet_rlm.domain.step import Reply
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.workspace.services import ServiceSupervisor
from fleet_rlm.workspace.tree import Tree


class ToolError(Exception):
    """The call cannot be done. The model is shown the message, and goes on."""


@contextmanager
def as_tool_error(kind: type[Exception]) -> Iterator[None]:
    """Raise an error of this kind as a `ToolError`, so that the model is shown its message."""
    try:
        yield
    except kind as error:
        raise ToolError(str(error)) from None


def _no_install() -> str:
    raise ToolError("Nothing can be installed here.")


def _no_trees() -> NoReturn:
    raise ToolError("There is no repository here.")


def ask_nobody(question: str) -> str:
    raise ToolError("There is nobody to ask here.")


@dataclass(frozen=True)
class ToolContext:
    """A tool gets this by having a parameter of this type."""

    sandbox: Sandbox
    stop: Event = field(default_factory=Event)
    """Set when the mission is interrupted. Pass it to whatever waits."""
    skill_files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    install: Callable[[], str] = _no_install
    trees: Callable[[], tuple[Tree, Tree]] = _no_trees
    """Returns the files as they were at the start, and as they are now."""
    ran: Callable[[str, Result], None] = lambda command, result: None
    """Enters a command in the log that the handoff is checked against."""
    ask: Callable[[str], str] = ask_nobody
    """Returns a person's answer. Until there is one it raises `Unanswered`, and the call is made again later."""
    complete: Callable[[Prompt], Reply] | None = None
    """Calls the model, within the mission's budget."""
    batch_concurrency: int = 8
    services: ServiceSupervisor | None = None
    processes: list[Process] = field(default_factory=list)
    visited: list[str] = field(default_factory=list)
    """The paths that this call has given to `visit`, from the repository's root."""
    note: Callable[[str], None] = lambda text: None
    """Tells the user something, as a note among the events."""

    def visit(self, *paths: str) -> None:
        """Say where the call works. The rules of those folders then go with its result, if they are new."""
        root = f"{self.sandbox.root}/"
        self.visited.extend(posixpath.normpath(posixpath.join(root, path)).removeprefix(root) for path in paths)


Invoke = Callable[[ToolContext], Any]
"""One call of a tool, with its arguments bound."""
