"""The live board: what each worker is doing, how far the features are, and the spend."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from fleet_rlm.cli.terminal import STYLES, plain, spend
from fleet_rlm.cli.timeline import call_text
from fleet_rlm.domain import events
from fleet_rlm.domain.mission import FeatureState
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import one_line

_THINKING = "waiting for the model"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WORDS = {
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
    doing: str = _THINKING


class Board:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # Rich draws in a thread of its own.
        self._statuses: dict[str, str] = {}
        self._workers: dict[str, _Worker] = {}
        self._began, self._usage = time.time(), Usage()

    def begin(self, features: Sequence[FeatureState]) -> None:
        with self._lock:
            self._statuses = {it.id: it.status for it in features}

    def note(self, event: events.Event) -> None:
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
                    worker.step, worker.doing = data.step, call_text(data, 200)
                case events.ToolReturned():
                    worker.doing = _THINKING
                case events.Checking():
                    worker.doing = data.what

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            workers, counts = list(self._workers.items()), Counter(self._statuses.values())
        rows, mark = max(1, console.height // 2 - 2), _SPINNER[int(time.time() * 5) % len(_SPINNER)]
        yield Rule(style="dim")
        table = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, None, 1):
            table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        for feature, it in workers[:rows]:
            doing = f"on {it.machine}: {it.doing}" if it.machine else it.doing
            cells = f"step {it.step}", _clock(it.began), spend(it.usage), one_line(doing, 200)
            table.add_row(plain(f"{mark} {one_line(feature, 24)}", "cyan"), *(plain(cell, "dim") for cell in cells))
        yield table
        if len(workers) > rows:
            yield Text(f"  and {len(workers) - rows} more", "dim")
        parts = [Text(f"{counts[it]:,} {word}", STYLES.get(it, "blue")) for it, word in _WORDS.items() if counts[it]]
        parts += [Text(it, "dim") for it in (spend(self._usage), _clock(self._began)) if it]
        yield Text(" · ", "dim").join(parts)


def _clock(since: float) -> str:
    minutes, seconds = divmod(max(0, int(time.time() - since)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
