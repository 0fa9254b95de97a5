"""What `eval` and `optimize` print."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from rich.table import Table

from fleet_rlm.cli.actions import guarded, print_json
from fleet_rlm.cli.terminal import console, plain, spend
from fleet_rlm.domain.evaluation import Score
from fleet_rlm.domain.text import count
from fleet_rlm.fleet import Fleet


def mine(options: dict[str, Any], sandbox: str | None, as_json: bool) -> NoReturn:
    with guarded(as_json):
        mined = Fleet(sandbox=sandbox).eval.mine(**options, on_note=_note)
        lines = [f"{count(len(mined.tasks), 'task')} in {mined.file}." if mined.tasks else "No task was found."]
        if mined.skipped:
            lines.append(f"Commits left out: {', '.join(f'{why} ({n:,})' for why, n in mined.skipped.items())}.")
        kept = "It holds the solutions, so do not commit it. Read the statements: a vague one measures luck."
        lines.append(kept if mined.tasks else "`fleet-rlm doctor` shows whether the tests run in a sandbox.")
        print_json(mined.model_dump(mode="json")) if as_json else _say(*lines)
    sys.exit(0 if mined.tasks else 1)


def run(options: dict[str, Any], sandbox: str | None, as_json: bool) -> NoReturn:
    with guarded(as_json):
        result = Fleet(sandbox=sandbox).eval.run(**options, on_note=_note)
        if as_json:
            print_json(result.model_dump(mode="json"))
        else:
            _table(result.scores, result.tasks)
            _say(*(f"Predictions: {it.predictions}" for it in result.scores), _where(result.folder))
            if result.reason:
                _say(f"{result.reason} It has used {spend(result.usage)}.")
    has_run = any(it.steps is not None for it in result.scores)
    sys.exit(3 if result.reason else 0 if has_run else 1)


def optimize(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    with guarded(as_json):
        result = Fleet(**settings).eval.optimize(**options, on_note=_note)
        if as_json:
            print_json(result.model_dump(mode="json"))
        else:
            for line in result.diff.splitlines():
                console().print(plain(line, {"+": "green", "-": "red"}.get(line[:1], "")), soft_wrap=True)
            _table([it for it in (result.old, result.new) if it], len(result.held_out))
            written = f"The new skill is {result.file}. Read it before you use it." if result.file else None
            _say(
                result.conclusion, written, f"In all it used {spend(result.usage) or 'nothing'}.", _where(result.folder)
            )
    sys.exit(3 if result.status == "waiting" else 0)


def _table(scores: Sequence[Score], tasks: int) -> None:
    """A column for each, since there are few of them and many measures."""
    rows: dict[str, Callable[[Score], str]] = {
        "Model": lambda it: it.model,
        "Resolved": lambda it: f"{it.resolved} of {it.graded}" + (f", {it.share:.0%}" if it.graded else ""),
        "95% interval": lambda it: "{:.0%} to {:.0%}".format(*it.interval) if it.interval else "",
        "Score": lambda it: "" if it.score is None else f"{it.score:.2f}",
        "False claims caught": lambda it: str(it.false_claims_caught),
        "Wrongly accepted": lambda it: str(it.wrongly_accepted),
        "Steps a task": lambda it: "" if it.steps is None else f"{it.steps:.1f}",
        "Spent": lambda it: spend(it.usage),
        "Not counted": lambda it: _left_out(it, tasks),
    }
    table = Table(box=None, pad_edge=False)
    for head in ("", *(it.skill for it in scores)):
        table.add_column(plain(head), overflow="fold")
    for name, cell in rows.items():
        if any(cells := list(map(cell, scores))):
            table.add_row(plain(name, "dim"), *map(plain, cells))
    if scores:
        console().print("", table, "")


def _left_out(score: Score, tasks: int) -> str:
    kinds = Counter(it.status for it in score.trials)
    numbers = {"ungraded": kinds["ungraded"], "could not start": kinds["error"], "to do": tasks - len(score.trials)}
    return ", ".join(f"{number} {what}" for what, number in numbers.items() if number)


def _where(folder: Path) -> str:
    return f"Every trial's steps: FLEET_RLM_HOME={shlex.quote(str(folder))} fleet web"


def _say(*lines: str | None) -> None:
    console().print(plain("\n".join(filter(None, lines))), soft_wrap=True)


def _note(text: str) -> None:
    with suppress(OSError):
        console(stderr=True).print(plain(text, "dim"))
