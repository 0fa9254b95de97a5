"""Reads the user's messages, from a prompt or from piped lines."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout

from fleet_rlm.cli.chat.commands import command_help
from fleet_rlm.cli.display.terminal import console, plain
from fleet_rlm.cli.display.type_ahead import TypeAhead
from fleet_rlm.domain.chat import MAX_MESSAGE

_MAX_COMPLETIONS = 50


class _ChatCompleter(Completer):
    """Completes commands and skills as they are typed, and the repository's paths on Tab."""

    def __init__(self, skills: Sequence[str], paths: Sequence[str]) -> None:
        self._skills, self._paths = skills, paths

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before, word = document.text_before_cursor, document.get_word_before_cursor(WORD=True)
        if before == word and word.startswith("/"):
            found = {f"/{name}": text for name, (_, text) in command_help().items() if name.startswith(word[1:])}
        elif before == f"/skills {word}":
            found = {name: "" for name in self._skills if name.startswith(word)}
        elif complete_event.completion_requested and word:
            found = {path: "" for path in self._paths if f"/{word}" in f"/{path}" and path.isprintable()}
        else:
            return
        for text in list(found)[:_MAX_COMPLETIONS]:
            yield Completion(text, -len(word), display_meta=found[text])


def prompt(
    history: Path, skills: Sequence[str], paths: Sequence[str], status: Callable[[], str], ahead: TypeAhead
) -> Callable[[], str]:
    """Return a function that reads a line. What was typed ahead during the last turn comes first."""
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    history.touch(0o600)
    session = PromptSession[str](
        [("bold fg:ansicyan", "> ")],
        multiline=True,
        prompt_continuation="  ",
        key_bindings=keys,
        history=FileHistory(history),
        completer=_ChatCompleter(skills, paths),
        bottom_toolbar=status,
        output=create_output(always_prefer_tty=True),
    )

    def read() -> str:
        if ahead.entered:
            session.default_buffer.history.append_string(line := ahead.entered.pop(0))
            console(stderr=True).print(plain(f"> {line}", "bold"))
            return line
        with patch_stdout(raw=True):  # Missions report from their own threads.
            return session.prompt(default=ahead.take_all())

    return read


def piped() -> str:
    """Read the next piped line. Raises `EOFError` at the end."""
    if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin.errors != "replace":
        sys.stdin.reconfigure(errors="replace")
    line = sys.stdin.readline(MAX_MESSAGE + 2) if sys.stdin else ""
    if not line:
        raise EOFError
    rest = line
    while len(rest) > MAX_MESSAGE and not rest.endswith("\n"):  # It is refused, and its rest is no new message.
        rest = sys.stdin.readline(MAX_MESSAGE + 2)
    return line.removeprefix("\ufeff")
