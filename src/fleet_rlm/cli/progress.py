"""A mission in progress: its timeline, and in a terminal the board below it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from rich.console import Console
from rich.live import Live

from fleet_rlm.cli.board import Board
from fleet_rlm.cli.timeline import Timeline
from fleet_rlm.domain.events import Event
from fleet_rlm.domain.mission import Mission


class Progress:
    def __init__(self, timeline: Timeline, look_up: Callable[[str], Mission]) -> None:
        self.mission: str | None = None
        self._timeline, self._look_up, self._board = timeline, look_up, Board()
        self._out: Console = timeline.out
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self._out.is_terminal:
            self._live = Live(self._board, console=self._out, transient=True, refresh_per_second=5)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    @contextmanager
    def aside(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def show(self, event: Event) -> None:
        if self.mission is None:
            self.mission, features = event.mission, self._look_up(event.mission).features
            self._board.begin(features)
            self._timeline.name(features)
        self._board.note(event)
        self._timeline.show(event)
