"""What each command does: call the facade, print, and choose the exit code."""

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NoReturn

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli import questions, summary, verdicts
from fleet_rlm.cli.progress import Progress
from fleet_rlm.cli.terminal import console, hanging, plain
from fleet_rlm.cli.timeline import Timeline
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.events import Checking, Event, EventData, Note
from fleet_rlm.domain.mission import Mission, Question
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.fleet import Fleet

BAD_INPUT, INTERRUPTED = 2, 130
_EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 1, "waiting": 3, "running": 3}
_EXIT_CODES |= {"accepted": 0, "rejected": 1, "error": BAD_INPUT, "needs-review": 3}
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}


def drive(action: Callable[[Fleet], Mission], as_json: bool, **settings: Any) -> NoReturn:
    def show(event: Event) -> None:
        with suppress(OSError, SystemExit):  # A mission outlives whoever was reading its progress.
            progress.show(event)

    def ask(question: Question, is_open: Callable[[], bool]) -> str | None:
        with suppress(OSError), progress.aside():
            return questions.ask(errors, question, is_open)
        return None

    with guarded(as_json):
        errors = console(stderr=True)
        fleet = Fleet(on_event=show, on_question=ask if questions.can_ask() else None, **settings)
        progress = Progress(Timeline(errors), fleet.mission)
        try:
            with progress:
                mission = action(fleet)
        except KeyboardInterrupt:
            if progress.mission:
                _show(fleet.mission(progress.mission), as_json)
                sys.exit(INTERRUPTED)
            raise
        _show(mission, as_json)
    sys.exit(_EXIT_CODES[mission.status])


def verify(options: dict[str, Any], settings: dict[str, Any], as_json: bool, as_markdown: bool) -> NoReturn:
    errors = console(stderr=True)

    def show(data: EventData) -> None:
        if isinstance(data, Checking | Note):
            text = data.text if isinstance(data, Note) else f"{data.what}: {data.command}"
            errors.print(plain(one_line(text, 300), "dim"))

    with guarded(as_json):
        verdict = Fleet(**settings).verify(**options, on_progress=show)
        if as_json:
            print_json(verdict.model_dump(mode="json"))
        elif as_markdown:
            print(verdicts.markdown(verdict))
        else:
            verdicts.print_verdict(console(), verdict)
        if verdict.verdict == "error" and (as_json or as_markdown):
            errors.print(plain(f"Error: {verdict.findings[0].message}"))
    sys.exit(_EXIT_CODES[verdict.verdict])


def steer(action: Callable[[Fleet], Mission], as_json: bool) -> None:
    with guarded(as_json):
        _show(action(Fleet()), as_json)


def worker(workers: int, **settings: Any) -> None:
    errors = console(stderr=True)
    with guarded(as_json=False):
        Fleet(**settings).worker(workers, on_note=lambda text: errors.print(plain(f"{time.strftime('%X')} {text}")))


def gc(older_than: float, dry_run: bool, as_json: bool) -> None:
    with guarded(as_json):
        gone = Fleet().gc(older_than, dry_run=dry_run)
        if as_json:
            print_json(gone.model_dump())
            return
        named = f" ({one_line(', '.join(gone.missions), 300)})" * bool(gone.missions)
        console().print(
            f"{'Would remove' if dry_run else 'Removed'} {count(len(gone.missions), 'finished mission')}{named}, "
            f"{count(len(gone.chats), 'chat')}, "
            f"{count(len(gone.environments), 'unused install')} and {count(len(gone.work_folders), 'leftover folder')}."
        )


def transcript(id: str, feature: str | None) -> None:
    with guarded(as_json=True):
        print_json(Fleet().transcript(id, feature).model_dump(mode="json"))


def report(id: str, as_json: bool) -> None:
    with guarded(as_json):
        text = Fleet().report(id)
        print_json({"markdown": text}) if as_json else print(text, end="", flush=True)


def export(id: str, folder: str | None, as_json: bool) -> None:
    with guarded(as_json):
        fleet, folder = Fleet(), folder or f"{id}-export"
        written = [str(it) for it in fleet.export(id, folder)]
        print_json({"written": written}) if as_json else console().print(plain("\n".join(written)), soft_wrap=True)
        if (mission := fleet.mission(id)).status != "completed":
            command = shlex.join(["fleet-rlm", "run", folder, "--ref", mission.branch])
            console(stderr=True).print(plain(f"To go on from what has landed: {command}"), soft_wrap=True)


def status(id: str | None, as_json: bool) -> None:
    with guarded(as_json):
        if id is not None:
            _show(Fleet().mission(id), as_json)
        elif as_json:
            print_json({"missions": [mission.model_dump(mode="json") for mission in Fleet().missions()]})
        else:
            summary.print_list(console(), Fleet().missions())


def log(id: str, full: bool, follow: bool, as_json: bool) -> None:
    with guarded(as_json):
        fleet = Fleet()
        events = fleet.events(id, follow=follow)
        if as_json:
            print_json({"events": [event.model_dump(mode="json") for event in events]})
            return
        progress = Progress(Timeline(console(), full=full, times=True), fleet.mission)
        with progress if follow else nullcontext():
            for event in events:
                progress.show(event)
        if follow:
            _show(fleet.mission(id), as_json)


def check(action: Callable[[Fleet], Iterator[Check]], as_json: bool, **settings: Any) -> NoReturn:
    with guarded(as_json):
        out, checks = console(stderr=as_json), []
        for it in action(Fleet(**settings)):
            checks.append(it)
            print_check(console(stderr=True) if it.status == "failed" else out, it)
        ok = all(it.status != "failed" for it in checks)
        if as_json:
            print_json({"ok": ok, "checks": [it.model_dump() for it in checks]})
    sys.exit(0 if ok else BAD_INPUT)


def print_check(out: Console, check: Check) -> None:
    mark, style = _MARKS[check.status]
    hanging(out, Text(f"{mark} {check.name:<12}", style), plain(check.message))


def _show(mission: Mission, as_json: bool) -> None:
    if as_json:
        print_json(mission.model_dump(mode="json"))
    else:
        summary.print_mission(console(), mission)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


@contextmanager
def guarded(as_json: bool) -> Iterator[None]:
    """Errors as one message, and a closed terminal or a plain `kill` as Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A script's `&` starts us with it ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (FleetError, Outage, OSError) as error:
        console(stderr=True).print(
            Text("Error: ", "bold red").append(plain(str(error), "not bold default")), soft_wrap=True
        )
        if as_json:
            print_json({"error": str(error)})
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
