"""Runs, steers and shows missions."""

import shlex
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, NoReturn

from fleet_rlm.cli.display import bell, questions, summary
from fleet_rlm.cli.display.board import Progress
from fleet_rlm.cli.display.terminal import console, plain, print_json, print_lines, print_result
from fleet_rlm.cli.display.timeline import Timeline
from fleet_rlm.cli.errors import EXIT_CODES, INTERRUPTED
from fleet_rlm.domain.events import Event
from fleet_rlm.domain.mission import Mission, Question
from fleet_rlm.fleet import Fleet


def run(action: Callable[[Fleet], Mission], as_json: bool, **settings: Any) -> NoReturn:
    """Run a mission in the foreground, showing its progress and asking its questions."""

    def show(event: Event) -> None:
        with suppress(OSError, SystemExit):  # A mission outlives whoever was reading its progress.
            progress.show(event)
            bell.ring_if_due(errors, event)

    def ask(question: Question, is_open: Callable[[], bool]) -> str | None:
        with suppress(OSError), progress.paused():
            return questions.ask(errors, question, is_open)
        return None

    errors = console(stderr=True)
    fleet = Fleet(on_event=show, on_question=ask if questions.can_ask() else None, **settings)
    progress = Progress(Timeline(errors), fleet.mission, fleet.steer)
    try:
        with progress:
            mission = action(fleet)
    except KeyboardInterrupt:
        if progress.mission:
            _show(fleet, fleet.mission(progress.mission), as_json)
            sys.exit(INTERRUPTED)
        raise
    _show(fleet, mission, as_json)
    sys.exit(EXIT_CODES[mission.status])


def change(action: Callable[[Fleet], Mission], as_json: bool) -> None:
    """Make a person's change to a mission, such as an answer or a retry, and show the mission."""
    _show(fleet := Fleet(), action(fleet), as_json)


def worker(workers: int, **settings: Any) -> None:
    errors = console(stderr=True)
    Fleet(**settings).worker(workers, on_note=lambda text: errors.print(plain(f"{time.strftime('%X')} {text}")))


def transcript(id: str, feature: str | None) -> None:
    print_json(Fleet().transcript(id, feature))


def report(id: str, as_json: bool) -> None:
    text = Fleet().report(id)
    if as_json:
        print_json({"markdown": text})
    else:
        print(text, end="", flush=True)


def export(id: str, folder: str | None, as_json: bool) -> None:
    fleet, folder = Fleet(), folder or f"{id}-export"
    written = [str(path) for path in fleet.export(id, folder)]
    print_result({"written": written}, "\n".join(written), as_json=as_json)
    if (mission := fleet.mission(id)).status != "completed":
        command = shlex.join(["fleet-rlm", "run", folder, "--ref", mission.branch])
        print_lines(f"To go on from what has landed: {command}", stderr=True)


def status(id: str | None, as_json: bool) -> None:
    if id is not None:
        _show(fleet := Fleet(), fleet.mission(id), as_json)
    elif as_json:
        print_json({"missions": Fleet().missions()})
    else:
        summary.print_list(console(), Fleet().missions())


def log(id: str, full: bool, follow: bool, as_json: bool) -> None:
    fleet = Fleet()
    events = fleet.events(id, follow=follow)
    if as_json:
        print_json({"events": list(events)})
        return
    progress = Progress(Timeline(console(), full=full, times=True), fleet.mission, fleet.steer)
    with progress if follow else nullcontext():
        for event in events:
            progress.show(event)
    if follow:
        _show(fleet, fleet.mission(id), as_json)


def _show(fleet: Fleet, mission: Mission, as_json: bool) -> None:
    if as_json:
        print_json(mission)
    else:
        summary.print_mission(console(), mission, fleet.base_status(mission.id))
