"""Shows a running mission: its timeline, and below it in a terminal a live board of workers, features and cost."""

import sys
import termios
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from fleet_rlm.cli.display.message_line import MessageLine
from fleet_rlm.cli.display.questions import can_ask
from fleet_rlm.cli.display.terminal import STYLES, plain, usage_text
from fleet_rlm.cli.display.timeline import Timeline, call_text
from fleet_rlm.domain import events
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import one_line

_THINKING = "waiting for the model"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LABELS = {
    "completed": "landed",
    "running": "working",
    "merging": "merging",
    "waiting": "waiting for you",
    "pending": "to do",
    "failed": "failed",
    "blocked": "blocked",
    "cancelled": "skipped",
}


@dataclass
class _Worker:
    began: float
    machine: str | None
    step: int = 0
    usage: Usage = Usage()  # noqa: RUF009  It is frozen.
    activity: str = _THINKING


class Board:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # Rich draws in a thread of its own.
        self._statuses: dict[str, str] = {}
        self._workers: dict[str, _Worker] = {}
        self._began, self._usage = time.time(), Usage()
        self.message_line: MessageLine | None = None

    def begin(self, features: Sequence[FeatureState]) -> None:
        with self._lock:
            self._statuses = {feature.id: feature.status for feature in features}

    def update(self, event: events.Event) -> None:
        feature = event.feature or ""
        with self._lock:
            worker = self._workers.get(feature) or _Worker(0, None)
            match data := event.data:
                case events.MissionChanged():
                    self._began, self._usage = event.time.timestamp(), data.usage
                case events.FeatureChanged():
                    status = "merging" if data.merging else data.status
                    self._statuses |= {} if data.role else {feature: status}
                    self._workers.pop(feature, None)
                    if status == "running":
                        self._workers[feature] = _Worker(event.time.timestamp(), data.machine)
                case events.Replied():
                    self._usage += data.usage
                    worker.step, worker.usage = data.step, worker.usage + data.usage
                case events.ToolCalled():
                    worker.step, worker.activity = data.step, call_text(data, 200)
                case events.ToolReturned():
                    worker.activity = _THINKING
                case events.Checking():
                    worker.activity = data.what

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            workers, counts = list(self._workers.items()), Counter(self._statuses.values())
        rows, mark = max(1, console.height // 2 - 2), _SPINNER[int(time.time() * 5) % len(_SPINNER)]
        yield Rule(style="dim")
        table = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, None, 1):
            table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        for feature, worker in workers[:rows]:
            activity = f"on {worker.machine}: {worker.activity}" if worker.machine else worker.activity
            cells = f"step {worker.step}", _elapsed(worker.began), usage_text(worker.usage), one_line(activity, 200)
            table.add_row(plain(f"{mark} {one_line(feature, 24)}", "cyan"), *(plain(cell, "dim") for cell in cells))
        yield table
        if len(workers) > rows:
            yield Text(f"  and {len(workers) - rows} more", "dim")
        parts = [
            Text(f"{counts[status]:,} {word}", STYLES.get(status, "blue"))
            for status, word in _LABELS.items()
            if counts[status]
        ]
        parts += [Text(text, "dim") for text in (usage_text(self._usage), _elapsed(self._began)) if text]
        yield Text(" · ", "dim").join(parts)
        if self.message_line:
            yield self.message_line.render(options.max_width)


def _elapsed(since: float) -> str:
    minutes, seconds = divmod(max(0, int(time.time() - since)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Progress:
    def __init__(self, timeline: Timeline, look_up: Callable[[str], Mission], steer: Callable[..., object]) -> None:
        """`look_up` and `steer` are the methods of `Fleet`. In a terminal, what the user types goes to `steer`."""
        self.mission: str | None = None
        self._timeline, self._look_up, self._board = timeline, look_up, Board()
        self._out: Console = timeline.out
        self._message_line, self._steer, self._shown = MessageLine(self._send), steer, ExitStack()

    def __enter__(self) -> Self:
        if self._out.is_terminal:
            self._board.message_line = self._message_line if can_ask() else None
            if self._board.message_line:
                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead was not meant for the workers.
                self._shown.enter_context(self._message_line.listening())
            self._shown.enter_context(Live(self._board, console=self._out, transient=True, refresh_per_second=10))
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._shown.close()

    def _send(self, text: str, feature: str | None) -> bool:
        if self.mission is not None:
            self._steer(self.mission, text, feature=feature)
        return self.mission is not None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def show(self, event: events.Event) -> None:
        if self.mission is None:
            self.mission, features = event.mission, self._look_up(event.mission).features
            self._board.begin(features)
            self._timeline.fit_names(features)
        self._board.update(event)
        self._timeline.show(event)
