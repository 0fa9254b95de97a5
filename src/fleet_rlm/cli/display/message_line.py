"""The line under the live board in which the user types a message to the workers."""

import codecs
import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress

from rich.text import Text

from fleet_rlm.cli.display.questions import can_ask
from fleet_rlm.cli.display.terminal import plain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background

Send = Callable[[str, str | None], object]
"""Takes a message and its feature, if it has one. Raises `FleetError` for one that is refused."""

_HINT = "Type a message to all workers, or @FEATURE and a message, and press Enter."
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.)?")
_BACKSPACE, _ERASE_LINE = "\x7f\b", "\x15"


class MessageLine:
    def __init__(self, send: Send) -> None:
        self._send, self._text, self._refusal = send, "", ""

    def render(self, width: int) -> Text:
        if not self._text:
            return Text(one_line(_HINT, width), "dim")
        typed = Text("> ", "bold") + plain(self._text.replace("\n", " ")[3 - width :] + "▏", "not bold")
        return Text("\n").join([plain(self._refusal, "red"), typed]) if self._refusal else typed

    def type(self, keys: str) -> None:
        """Take what came at once. Only a line end at its end sends the message, so that a paste stays one message."""
        keys, self._refusal = re.sub(r"\r\n?", "\n", _ESCAPE_SEQUENCE.sub("", keys)), ""
        for key in keys.removesuffix("\n"):
            if key in _BACKSPACE or key == _ERASE_LINE:
                self._text = self._text[:-1] if key in _BACKSPACE else ""
            elif key.isprintable() or key in "\n\t":
                self._text += key
        if keys.endswith("\n"):
            addressed = re.fullmatch(r"@(\S+)\s*(.*)", self._text.strip(), re.DOTALL)
            try:
                if self._text.strip():
                    self._send(*(addressed[2], addressed[1]) if addressed else (self._text, None))
                self._text = ""
            except FleetError as error:  # The text stays, to be corrected.
                self._refusal = str(error)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Read the terminal's keys within the block. Ctrl-C keeps its meaning."""
        descriptor, stop = sys.stdin.fileno(), threading.Event()
        before = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor)  # This also drops what was typed ahead, which was not meant for the workers.
        reader = in_background(lambda: self._read(descriptor, stop))
        try:
            yield
        finally:
            stop.set()
            wait([reader])
            with suppress(termios.error):  # The terminal may be closed.
                if can_ask():
                    termios.tcsetattr(descriptor, termios.TCSAFLUSH, before)

    def _read(self, descriptor: int, stop: threading.Event) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while not stop.is_set():
            if not can_ask():  # After Ctrl-Z and `bg`, a read would stop the whole process.
                stop.wait(0.5)
            elif select.select([descriptor], [], [], 0.1)[0]:
                if not (data := os.read(descriptor, 2**16)):
                    return
                while select.select([descriptor], [], [], 0.02)[0] and (more := os.read(descriptor, 2**16)):
                    data += more
                self.type(decoder.decode(data))
