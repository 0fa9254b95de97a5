"""Runs `eval` and `optimize`, and prints their scores."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from rich.table import Table

from fleet_rlm.cli.display.terminal import console, plain, print_json, print_lines, print_result, usage_text
from fleet_rlm.domain.evaluation import Score
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.text import count
from fleet_rlm.fleet import Fleet


def mine(options: dict[str, Any], sandbox: str | None, as_json: bool) -> NoReturn:
    mined = Fleet(sandbox=sandbox).eval.mine(**options, on_note=_print_note)
    lines = [f"{count(len(mined.tasks), 'task')} in {mined.file}." if mined.tasks else "No task was found."]
    if mined.skipped:
        lines.append(f"Commits left out: {', '.join(f'{why} ({total:,})' for why, total in mined.skipped.items())}.")
    advice = "It holds the solutions, so do not commit it. Read the statements: a vague one measures luck."
    lines.append(advice if mined.tasks else "`fleet-rlm doctor` shows whether the tests run in a sandbox.")
    print_result(mined, "\n".join(lines), as_json=as_json)
    sys.exit(0 if mined.tasks else 1)


def run(options: dict[str, Any], sandbox: str | None, as_json: bool) -> NoReturn:
    result = Fleet(sandbox=sandbox).eval.run(**options, on_note=_print_note)
    if as_json:
        print_json(result)
    else:
        _print_scores(result.scores, result.tasks)
        for score in result.scores:
            print_lines(f"Predictions: {score.predictions}")
        _print_how_to_browse(result.folder)
        if result.reason:
            print_lines(f"{result.reason} It has used {usage_text(result.usage)}.")
    has_run = any(score.steps is not None for score in result.scores)
    sys.exit(3 if result.reason else 0 if has_run else 1)


def optimize(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    result = Fleet(**settings).eval.optimize(**options, on_note=_print_note)
    if as_json:
        print_json(result)
    else:
        for line in result.diff.splitlines():
            print_lines(line, {"+": "green", "-": "red"}.get(line[:1], ""))
        _print_scores([score for score in (result.old, result.new) if score], len(result.held_out))
        print_lines(result.conclusion)
        if result.file:
            print_lines(f"The new skill is {result.file}. Read it before you use it.")
        print_lines(f"In all it used {usage_text(result.usage) or 'nothing'}.")
        _print_how_to_browse(result.folder)
    sys.exit(3 if result.status == "waiting" else 0)


def _print_scores(scores: Sequence[Score], tasks: int) -> None:
    """Print a column for each score, since there are few scores and many measures."""
    rows: dict[str, Callable[[Score], str]] = {
        "Agent": lambda score: score.agent if any(other.agent != DEFAULT_AGENT for other in scores) else "",
        "Model": lambda score: score.model,
        "Resolved": lambda score: (
            f"{score.resolved} of {score.graded}" + (f", {score.share:.0%}" if score.graded else "")
        ),
        "95% interval": lambda score: "{:.0%} to {:.0%}".format(*score.interval) if score.interval else "",
        "Score": lambda score: "" if score.score is None else f"{score.score:.2f}",
        "False claims caught": lambda score: str(score.false_claims_caught),
        "Wrongly accepted": lambda score: str(score.wrongly_accepted),
        "Steps a task": lambda score: "" if score.steps is None else f"{score.steps:.1f}",
        "Spent": lambda score: usage_text(score.usage),
        "Not counted": lambda score: _left_out(score, tasks),
    }
    table = Table(box=None, pad_edge=False)
    for head in ("", *(score.skill for score in scores)):
        table.add_column(plain(head), overflow="fold")
    for name, cell in rows.items():
        if any(cells := list(map(cell, scores))):
            table.add_row(plain(name, "dim"), *map(plain, cells))
    if scores:
        console().print("", table, "")


def _left_out(score: Score, tasks: int) -> str:
    kinds = Counter(trial.status for trial in score.trials)
    numbers = {"ungraded": kinds["ungraded"], "could not start": kinds["error"], "to do": tasks - len(score.trials)}
    return ", ".join(f"{number} {what}" for what, number in numbers.items() if number)


def _print_how_to_browse(folder: Path) -> None:
    print_lines(f"Every trial's steps: FLEET_RLM_HOME={shlex.quote(str(folder))} fleet web")


def _print_note(text: str) -> None:
    with suppress(OSError):
        console(stderr=True).print(plain(text, "dim"))
