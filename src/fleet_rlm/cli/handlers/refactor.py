"""Runs the `refactor` commands, and prints a project's state."""

import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from fleet_rlm.cli.display import questions
from fleet_rlm.cli.display.terminal import console, plain, print_json, print_result
from fleet_rlm.cli.display.timeline import step_printer
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.refactoring import Choice, ProjectState
from fleet_rlm.domain.text import count
from fleet_rlm.fleet import Fleet

_EXIT_CODES = {"failed": 1, "waiting": 3}
_OUTCOMES = {"commit": "passed, and is committed", "accept": "is kept, with its regressions", "revert": "is reverted"}


def init(options: dict[str, Any], sandbox: str | None, as_json: bool) -> None:
    pairs = (metric.rpartition("=") for metric in options["metrics"])
    options["metrics"] = {name: _number(name and value, "--metric NAME=VALUE") for name, _, value in pairs}
    options |= {name: _tolerance(options[name]) for name in ("tolerance", "train_tolerance")}
    _show(Fleet(sandbox=sandbox).refactor.init(**options, on_progress=step_printer("")), as_json)


def run(project: str | None, options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    fleet, asker = Fleet(**settings), _ask if questions.can_ask() else None
    state = fleet.refactor.run(
        _project(fleet, project, may_ask=not options["yes"]), **options, on_choice=asker, on_progress=step_printer("")
    )
    _show(state, as_json)
    sys.exit(_EXIT_CODES.get(state.status, 0))


def status(project: str | None, as_json: bool) -> None:
    fleet = Fleet()
    _show(fleet.refactor.status(_project(fleet, project)), as_json)


def report(project: str | None, as_json: bool) -> None:
    fleet = Fleet()
    path = str(fleet.refactor.report(_project(fleet, project)))
    print_result({"path": path}, path, as_json=as_json)


def _number(text: str, usage: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise FleetError(f"{text!r} is no number. Write {usage}.") from None


def _tolerance(given: Sequence[str]) -> dict[str, float] | None:
    usage = "a tolerance as 0.3 or as 0.5%"
    pairs = [
        ("percent" if text.endswith("%") else "absolute", _number(text.removesuffix("%"), usage)) for text in given
    ]
    return dict(sorted(pairs)) or None


def _ask(choice: Choice, is_open: Callable[[], bool]) -> str | None:
    errors = console(stderr=True)
    errors.print(plain(f"\n{choice.text}", "bold yellow"))
    options = f"{' / '.join(choice.options)}. " if choice.options else ""
    return questions.read(errors, is_open, f"{options}Enter alone: {choice.safe}.")


def _project(fleet: Fleet, project: str | None, *, may_ask: bool = True) -> str | Path:
    if project is not None:
        return project
    if not (recent := fleet.refactor.recent()):
        raise FleetError("There is no refactoring project yet. Make one with `fleet-rlm refactor init`.")
    if len(recent) == 1:
        return recent[0]
    numbered = {str(number): folder for number, folder in enumerate(recent, 1)}
    listed = "\n".join(f"  {number}. {folder}" for number, folder in numbered.items())
    if not (may_ask and questions.can_ask()):
        raise FleetError(f"Name the project. The recent ones:\n{listed}")
    typed = _ask(Choice(text=f"Which project?\n{listed}", flag="", safe="1"), lambda: True)
    return numbered.get(word := (typed or "").strip() or "1", word)


def _show(state: ProjectState, as_json: bool) -> None:
    if as_json:
        print_json(state.model_dump())
        return
    out, run, old, new = console(), state.run, state.original, state.current
    if run and state.status in ("passed", "failed") and run.steps.commit_or_revert:
        outcome = _OUTCOMES.get(run.steps.commit_or_revert.action, "changed nothing")
        why = run.error or (run.steps.refactor.summary if run.steps.refactor and not run.steps.refactor.commit else "")
        out.print(plain(f"\nRound {run.round} {outcome}. {why}".rstrip(), "red" if run.error else "green"))
    rows = {
        "Project": state.project,
        "Targets": ", ".join(f"{name} {value:g}" for name, value in state.targets.items()),
        "Original": f"{count(old.files, 'file')}, {count(old.lines, 'line')}",
        "Current": f"{count(new.files, 'file')}, {count(new.lines, 'line')} ({new.lines / (old.lines or 1) - 1:+.1%})",
        "Rounds": f"{state.rounds} done, in phase {state.phase}",
        **{
            kind.capitalize(): ", ".join(f"{total:,} {status}" for status, total in tally.items())
            for kind, tally in state.modules.items()
        },
        "Next": shlex.join(["fleet-rlm", "refactor", "report" if state.status == "done" else "run", state.project]),
    }
    out.print()
    for label, text in rows.items():
        out.print(plain(f"{label:<10}", "dim") + plain(text, "not dim"), soft_wrap=True)
    if state.status == "done":
        out.print("\nNo round is left. `--promote STAGE` points a stage at the code.", style="green")
    if state.question:
        out.print(plain(f"\n{state.question.text}\nAnswer with {state.question.flag}.", "yellow"), soft_wrap=True)
