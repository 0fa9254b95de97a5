"""Opens a chat, and passes it the user's lines until they end."""

import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

from rich.table import Table

from fleet_rlm.chat.conversation import Conversation
from fleet_rlm.cli.chat import keyboard
from fleet_rlm.cli.chat.commands import Commands
from fleet_rlm.cli.chat.screen import Screen
from fleet_rlm.cli.display.terminal import console, plain, print_json, usage_text
from fleet_rlm.cli.errors import BAD_INPUT, INTERRUPTED, on_termination
from fleet_rlm.cli.flags import lending_arguments
from fleet_rlm.domain.chat import Chat
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import count
from fleet_rlm.fleet import Fleet
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url

_COMMAND = re.compile(r"/[A-Za-z]+(\s|$)")


def list_chats(as_json: bool) -> None:
    chats = Fleet().chats.page()
    if as_json:
        print_json({"chats": list(chats)})
        return
    table = Table("ID", "Started", "Repository", "First message", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for chat in chats:
        table.add_row(
            chat.id, f"{chat.created_at.astimezone():%Y-%m-%d %H:%M}", plain(chat.repo.name), plain(chat.title)
        )
    console().print(table if chats else "No chats yet.")


def run(
    repo: str | None,
    ref: str | None,
    id: str | None,
    context_paths: Sequence[str],
    batch_concurrency: int | None,
    max_steps: int,
    as_json: bool,
    **settings: Any,
) -> NoReturn:
    screen = Screen(as_json=as_json)
    with Fleet(on_event=screen.on_mission, **settings) as fleet:
        conversation = fleet.chat(
            repo or _this_repository(),
            ref=ref or "HEAD",
            id=_last_chat(fleet, repo or ".") if id == "" else id,
            max_steps=max_steps,
            on_event=screen.on_event,
            on_draft=screen.on_draft,
            context_paths=context_paths or None,
            batch_concurrency=batch_concurrency,
        )
        seen = conversation.chat.last_event
        try:
            with conversation:
                conversation.model()
                if conversation.chat.sandbox == "none":
                    screen.note("There is no sandbox: its commands run as you, with your files and your network.")
                code = _Loop(fleet, conversation, screen).run()
            events = list(fleet.chats.events(conversation.id, after=seen))
        finally:
            limit = [] if settings.get("max_cost") is None else ["--max-cost", str(settings["max_cost"])]
            _leave(fleet, conversation.chat, screen, [*lending_arguments(settings), *limit])
        if as_json:
            print_json({"chat": conversation.chat, "events": events})
    sys.exit(code)


class _Loop:
    def __init__(self, fleet: Fleet, conversation: Conversation, screen: Screen) -> None:
        self._fleet, self._conversation, self._screen = fleet, conversation, screen
        self._commands = Commands(fleet, conversation, screen)
        self._is_interactive = bool(sys.stdin and sys.stdin.isatty())
        self._is_ended = False

    def run(self) -> int:
        """Return the exit code. For piped lines it is that of the first that fails, after which none is read."""
        on_termination(self._end)
        read = self._greet() if self._is_interactive else keyboard.piped
        while not self._is_ended:
            try:
                code = self._handle(read().strip())
            except EOFError:
                break
            except KeyboardInterrupt:
                code = INTERRUPTED
            except FleetError as error:
                self._screen.note(f"Error: {error}", "red")
                code = BAD_INPUT
            if code and not self._is_interactive:
                return code
        if self._is_ended:
            return INTERRUPTED
        if self._is_interactive:
            return 0
        statuses = {self._fleet.wait(mission).status for mission in {*self._fleet.running(), *self._screen.missions}}
        if statuses & {"failed", "cancelled"}:
            return 1
        return 3 if "waiting" in (*statuses, self._conversation.chat.status) else 0

    def _end(self, *_: object) -> None:
        self._is_ended = True
        raise KeyboardInterrupt

    def _handle(self, line: str) -> int:
        if _COMMAND.match(line):
            return 0 if self._commands.run(line) else 1
        if not line:
            return 0
        ahead, status = self._screen.ahead, None
        can_type = self._is_interactive and self._screen.is_live
        try:
            with ahead.reading(self._steer) if can_type else nullcontext(), self._screen.working(can_type=can_type):
                status = self._conversation.send(line).status
        finally:
            if status != "completed":
                ahead.hold_back()
        return 1 if status == "failed" else 0

    def _steer(self, line: str) -> bool:
        """Give a line to the turn under way, and say whether it took it. A command waits for the turn's end."""
        with suppress(FleetError):  # The line is sent again after the turn, and any error is shown then.
            if not _COMMAND.match(line) and self._conversation.steer(line):
                self._screen.out.print(plain(f"> {line}", "bold"))
                return True
        return False

    def _greet(self) -> Callable[[], str]:
        conversation, chat, screen = self._conversation, self._conversation.chat, self._screen
        screen.note(f"A copy of {chat.url or chat.repo} at {chat.base[:7]}. /help lists the commands.", "dim")
        if not chat.url and (paths := Repository(chat.repo).uncommitted()):
            screen.note(f"It does not see your uncommitted changes to {count(len(paths), 'path')}.")
        screen.show_history(list(self._fleet.chats.events(chat.id)))

        def status() -> str:
            missions = self._fleet.running()
            running = f"{count(len(missions), 'mission')} running" if missions else ""
            return " " + " · ".join(
                filter(None, [conversation.chat.model, usage_text(conversation.chat.usage), running])
            )

        history = Path(self._fleet.settings()["home"], "chat-history")
        skills = [skill.name for skill in conversation.skills()]
        return keyboard.prompt(history, skills, conversation.paths(), status, screen.ahead)


def _this_repository() -> Path | None:
    try:
        return Repository.at(".").root
    except FleetError as error:
        if "is not a git repository" in str(error):
            return None
        raise


def _last_chat(fleet: Fleet, repo: str) -> str:
    place = Remote.at(repo).url if is_url(repo) else _this_repository() if repo == "." else Repository.at(repo).root
    for chat in fleet.chats.page():
        if chat.title and (chat.url or chat.repo) == (place or Path(fleet.settings()["home"], "chats", chat.id)):
            return chat.id
    raise FleetError("There is no chat to continue here. `fleet-rlm chat --list` lists them all.")


def _leave(fleet: Fleet, chat: Chat, screen: Screen, flags: Sequence[str]) -> None:
    if not chat.last_event:
        fleet.chats.delete(chat.id)
    else:
        command = shlex.join(["fleet-rlm", "chat", "--continue", chat.id, *flags])
        screen.note(f"`{command}` picks this up.", "dim")
    for mission in fleet.running():
        screen.note(f"Pausing mission {mission}. `fleet-rlm resume {mission}` goes on.")
