"""The line under the live board in which the user types a message to the workers."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

from rich.text import Text

from fleet_rlm.cli.display.terminal import plain
from fleet_rlm.cli.display.type_ahead import TypeAhead
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line

Send = Callable[[str, str | None], bool]
"""Takes a message and its feature, if any. Returns False if it is too early, and raises `FleetError` to refuse it."""

_HINT = "Type a message to all workers, or @FEATURE and a message, and press Enter."


class MessageLine:
    def __init__(self, send: Send) -> None:
        self._send, self._keys = send, TypeAhead()
        self._refused, self._reason = "", ""

    def listening(self) -> AbstractContextManager[None]:
        return self._keys.reading(self._take)

    def render(self, width: int) -> Text:
        if not (line := self._keys.line):
            return Text(one_line(_HINT, width), "dim")
        typed = Text("> ", "bold") + plain(line.replace("\n", " ")[3 - width :] + "▏", "not bold")
        return Text("\n").join([plain(self._reason, "red"), typed]) if line == self._refused else typed

    def _take(self, line: str) -> bool:
        addressed = re.fullmatch(r"@(\S+)\s*(.*)", line, re.DOTALL)
        try:
            return self._send(*(addressed[2], addressed[1]) if addressed else (line, None))
        except FleetError as error:  # The text comes back, to be corrected.
            self._keys.line, self._refused, self._reason = line, line, str(error)
            return True
