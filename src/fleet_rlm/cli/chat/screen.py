"""Shows a chat: answers on stdout, and the work that leads to them on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from fleet_rlm.cli.display import bell, verdicts
from fleet_rlm.cli.display.terminal import STYLES, console, plain
from fleet_rlm.cli.display.timeline import call_text
from fleet_rlm.cli.display.type_ahead import TypeAhead
from fleet_rlm.domain import events
from fleet_rlm.domain.chat import ChatEvent, Landing, TurnEnded, UserSaid
from fleet_rlm.domain.text import count, one_line, printable


class _Markdown(Markdown):
    """Markdown in which links show their address, and no HTML or entity can hide text or reach the terminal."""

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")
        parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("entity")
        self.parsed = parser.parse(printable(text))


class Screen:
    def __init__(self, *, as_json: bool) -> None:
        self.out, self.errors = console(stderr=as_json), console(stderr=True)
        self.missions: set[str] = set()
        self.ahead, self.is_live = TypeAhead(), self.out.is_terminal and self.errors.is_terminal
        self._draft, self._prose, self._spinner = "", "", Spinner("dots", style="cyan")

    @contextmanager
    def working(self, *, can_type: bool = False) -> Iterator[None]:
        self._draft = ""
        self._spinner.update(text=Text(f"Ctrl-C stops it{'; or type to tell it more' if can_type else ''}", "dim"))
        if not self.is_live:
            yield
            return
        errors, self.errors = self.errors, self.out  # Only lines printed by its own console stay above a live area.
        try:
            with Live(self, console=self.out, transient=True, refresh_per_second=12):
                yield
        finally:
            self.errors = errors

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> RenderResult:
        """Draw only the end of a long draft, since what scrolls away cannot be redrawn."""
        parts: list[RenderableType] = [_Markdown(self._draft)] if self._draft else []
        parts += [self._spinner, *(plain(f"> {line}  (after this turn)", "dim") for line in self.ahead.entered)]
        parts += [plain(f"> {self.ahead.line}", "bold")] if self.ahead.line else []
        lines = out.render_lines(Group(*parts), options.update(height=None), pad=False)
        for line in lines[2 - out.height :]:
            yield from (*line, Segment.line())

    def on_draft(self, text: str) -> None:
        self._draft = text

    def on_event(self, event: ChatEvent) -> None:
        data, width = event.data, self.errors.width - 4
        if self._prose and not (isinstance(data, TurnEnded) and data.response == self._prose):
            self._print_reply(self._prose)
        self._prose, self._draft = "", self._draft if isinstance(data, events.Replied) else ""
        match data:
            case events.Replied():
                self._prose = data.text
            case events.ToolCalled() if data.tool != "ask_user":
                self.errors.print(Text("● ", "cyan") + plain(call_text(data, width)))
            case events.ToolReturned():
                lines = data.output.splitlines() or [""]
                ending = lines[-1] if lines[-1].startswith("[") else ""
                gist = " ".join(lines) if len(lines) <= 2 else f"{count(len(lines), 'line')} {ending}"
                self.errors.print(plain(f"  {one_line(gist, width)}", "dim"))
            case events.Checking():
                self.errors.print(plain(f"  {one_line(data.text, width)}", "blue"))
            case events.Note():
                self.note(data.text)
            case events.Judged() | Landing():
                verdicts.print_verdict(self.out, data.verdict)
            case TurnEnded():
                self._show_turn_end(data)

    def on_mission(self, event: events.Event) -> None:
        data = event.data
        self.missions.add(event.mission)
        if isinstance(data, events.MissionChanged | events.FeatureChanged) and data.status not in (
            "pending",
            "running",
        ):
            hint = f" See /missions {event.mission}" if data.status in ("waiting", "failed") else ""
            if data.status == "waiting" and event.feature:
                hint += f", and reply with /answer {event.mission} TEXT"
            what = f"{event.mission}: {event.feature or 'the mission'} is {data.status}.{hint}"
            self.errors.print(plain(what, STYLES[data.status]))
            bell.ring_if_due(self.errors, event)

    def show_history(self, history: list[ChatEvent]) -> None:
        """Show the last turns of a chat that is continued."""
        for data in [event.data for event in history if isinstance(event.data, UserSaid | TurnEnded)][-6:]:
            if isinstance(data, UserSaid):
                self.out.print(plain(f"> {data.text}", "bold"))
            else:
                self._show_turn_end(data)

    def note(self, text: str, style: str = "yellow") -> None:
        self.errors.print(plain(text, style))

    def _show_turn_end(self, turn: TurnEnded) -> None:
        if call := turn.pending_tool_call:
            question = call.args.get("question") if call.name == "ask_user" else None
            self._print_reply(
                str(question or f"It waits for a client's tool, {call.name}. A message goes on without it.")
            )
        elif turn.status == "completed":
            self._print_reply(turn.response)
        else:
            if turn.response and self.out.is_terminal:  # A pipe gets only whole answers.
                self._print_reply(turn.response)
            if turn.status == "interrupted":
                self.note("Stopped. The edits so far are kept.")
            else:
                self.note(f"Error: {turn.reason}", "red")

    def _print_reply(self, text: str) -> None:
        if self.out.is_terminal:
            self.out.print(Group(Text(), _Markdown(text), Text()))
        else:
            self.out.print(plain(text))
