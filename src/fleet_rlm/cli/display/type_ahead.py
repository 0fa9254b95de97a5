"""Reads what the user types while a chat's turn or a mission's board is drawn.

A prompt cannot share the screen with such a live area.
"""

import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fleet_rlm.cli.display.questions import can_ask
from fleet_rlm.domain.threads import in_background

if TYPE_CHECKING:
    from prompt_toolkit.key_binding import KeyPress

_PASTE_ON, _PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"
"""A terminal then marks a paste, so that its line ends send nothing."""


class TypeAhead:
    def __init__(self) -> None:
        self.line = ""
        """What has been typed since the last Enter."""
        self.entered: list[str] = []
        """The lines that have been entered, and that nothing has taken yet."""
        self._after_escape = False

    @contextmanager
    def reading(self, take: Callable[[str], bool]) -> Iterator[None]:
        """Offer each entered line to `take` until it returns True. Ctrl-C keeps its usual effect."""
        stop, before = threading.Event(), termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        reader = in_background(lambda: self._read(take, stop))
        try:
            print(_PASTE_ON, end="", file=sys.stderr, flush=True)
            yield
        finally:
            stop.set()
            with suppress(termios.error, OSError):  # The terminal may be gone.
                if can_ask():
                    termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
                print(_PASTE_OFF, end="", file=sys.stderr, flush=True)
            wait([reader])

    def take_all(self) -> str:
        """Return all that is unsent as one text, for the user to edit at the prompt."""
        text, self.entered, self.line = "\n".join(filter(None, [*self.entered, self.line])), [], ""
        return text

    def hold_back(self) -> None:
        """Turn the entered lines back into typed text, so that no `/land` follows a turn that did not complete."""
        self.line = self.take_all()

    def _read(self, take: Callable[[str], bool], stop: threading.Event) -> None:
        keyboard = None
        while not (stop.is_set() or (keyboard and keyboard.closed)):
            if not can_ask():  # After Ctrl-Z and `bg`, a read would stop the whole process.
                stop.wait(0.2)
            elif select.select([sys.stdin], [], [], 0.05)[0] and not stop.is_set():
                from prompt_toolkit.input import create_input  # It would slow down the start of a mission.

                keyboard = keyboard or create_input(sys.stdin)
                for press in keyboard.read_keys():
                    self._press(press)
            self.entered = [line for line in self.entered if stop.is_set() or not take(line)]

    def _press(self, press: "KeyPress") -> None:
        from prompt_toolkit.keys import Keys

        match press.key:
            case Keys.ControlM | Keys.ControlJ if self._after_escape or self.line.endswith("\\"):
                self.line = f"{self.line if self._after_escape else self.line[:-1]}\n"
            case Keys.ControlM | Keys.ControlJ:
                self.entered, self.line = [*self.entered, *filter(None, [self.line.strip()])], ""
            case Keys.Backspace:
                self.line = self.line[:-1]
            case Keys.ControlW:
                self.line = self.line.rstrip()[: self.line.rstrip().rfind(" ") + 1]
            case Keys.ControlU:
                self.line = ""
            case Keys.BracketedPaste:
                self.line += press.data.replace("\r\n", "\n").replace("\r", "\n")
            case key if not isinstance(key, Keys):
                self.line += press.data
        self._after_escape = press.key == Keys.Escape
