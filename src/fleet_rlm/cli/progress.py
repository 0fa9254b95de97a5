"""A run in progress: its timeline, and in a terminal a live line below it."""

import time
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner

from fleet_rlm.cli.terminal import plain, spend
from fleet_rlm.cli.timeline import Timeline, call_text
from fleet_rlm.domain.events import Checking, Event, FeatureChanged, Replied, ToolCalled, ToolReturned
from fleet_rlm.domain.text import one_line


class Progress:
    def __init__(self, out: Console) -> None:
        self.mission: str | None = None
        self._out, self._timeline, self._spinner = out, Timeline(out), Spinner("dots", style="cyan")
        self._started, self._step, self._doing = time.monotonic(), 0, "starting"
        self._live = Live(console=out, get_renderable=self._line, transient=True, refresh_per_second=8)

    def __enter__(self) -> Self:
        if self._out.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def show(self, event: Event) -> None:
        self.mission = event.mission
        match data := event.data:
            case FeatureChanged():
                self._step, self._doing = 0, "waiting for the model"
            case Replied():
                self._step = data.step
            case ToolCalled():
                self._doing = call_text(data, 200)
            case ToolReturned():
                self._doing = "waiting for the model"
            case Checking():
                self._doing = data.what
        with suppress(OSError, SystemExit):  # A mission outlives whoever was reading its progress.
            self._timeline.show(event)

    def _line(self) -> Spinner:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        parts = [
            f"{minutes}:{seconds:02}",
            self._step and f"step {self._step}",
            spend(self._timeline.usage),
            self._doing,
        ]
        self._spinner.update(
            text=plain(one_line(" · ".join(str(it) for it in parts if it), self._out.width - 3), "dim")
        )
        return self._spinner
