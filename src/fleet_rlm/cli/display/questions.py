"""Shows a question, and in a terminal takes its answer."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.display.terminal import plain
from fleet_rlm.domain.mission import Question

_HEADINGS = {"question": "asks", "decision": "needs a decision", "review": "needs your review"}
_DIFF = {"+": "green", "-": "red", "@": "cyan"}
_DIFF_LINES = 200
_LATER = "The others work on. Enter alone leaves this for later."


def print_question(out: Console, question: Question) -> None:
    out.print(plain(f"\nQuestion {question.id}: {question.feature} {_HEADINGS[question.kind]}", "bold yellow"))
    lines = question.diff.split("\n") if question.diff else []
    for line in lines[:_DIFF_LINES]:
        out.print(plain(f"  {line}", _DIFF.get(line[:1], "dim")), soft_wrap=True)
    if len(lines) > _DIFF_LINES:
        out.print(
            "  The rest of the diff is left out. `fleet-rlm status` gives the command that shows all.", style="dim"
        )
    out.print(plain(f"\n{question.text}" if lines else question.text))


def can_ask() -> bool:
    """Whether we are in a terminal's foreground. In the background, a read would stop the whole process."""
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False


def ask(out: Console, question: Question, is_open: Callable[[], bool], hint: str = _LATER) -> str | None:
    if not can_ask():
        return None
    print_question(out, question)
    return read(out, is_open, hint)


def read(out: Console, is_open: Callable[[], bool], hint: str) -> str | None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    out.print(Text.assemble((f"{hint}\n", "dim"), ("> ", "bold")), end="")
    while not select.select([sys.stdin], [], [], 0.3)[0]:
        if not is_open():
            out.print("\nThe question is no longer open here.", style="dim")
            return None
    return _read_paste().decode(errors="replace")


def _read_paste() -> bytes:
    """Read all of a paste, or its later lines would be left for the user's shell to run."""
    descriptor = sys.stdin.fileno()
    typed, before = os.read(descriptor, 2**16), termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor, termios.TCSANOW)  # So that a last line without a line end can be read too.
        while select.select([descriptor], [], [], 0.1)[0] and (more := os.read(descriptor, 2**16)):
            typed += more
    finally:
        termios.tcsetattr(descriptor, termios.TCSAFLUSH, before)
    return typed
