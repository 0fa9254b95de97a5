"""Which commands a worker ran, how they ended, and on which files."""

from collections.abc import Iterable

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.sandbox import Result


class CommandLog:
    """Files are looked at once a step, so a command's tree is known only if no later call in it could have edited."""

    def __init__(self, entries: Iterable[LoggedCommand], tree: str) -> None:
        self._entries = {entry.command: entry for entry in entries}
        self._tree = tree
        self._unsettled: list[str] = []
        self._latest: str | None = None

    @property
    def entries(self) -> tuple[LoggedCommand, ...]:
        return tuple(self._entries.values())

    def before(self, tool: str) -> None:
        if tool != "submit":
            self._latest = None

    def add(self, command: str, result: Result) -> None:
        key = self._latest = LoggedCommand.key(command)
        self._entries[key] = LoggedCommand(command=key, exit_code=result.exit_code or int(not result.ok))
        self._unsettled.append(key)

    def settle(self, tree: str) -> None:
        for key in self._unsettled:
            if tree == self._tree or key == self._latest:
                self._entries[key] = self._entries[key].replace(tree=tree)
        self._tree, self._unsettled = tree, []
