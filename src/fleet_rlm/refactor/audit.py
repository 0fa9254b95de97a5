"""A project's rounds as one HTML page, which loads nothing and runs no script."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fleet_rlm.domain.refactoring import ProjectState, RefactorPlan, Run
from fleet_rlm.domain.text import count, printable
from fleet_rlm.refactor.tiers import NAMES


class _Point(NamedTuple):
    round: int
    lines: int
    is_undone: bool
    x: int
    y: int


def page(name: str, plan: RefactorPlan, runs: Sequence[Run], state: ProjectState) -> str:
    from jinja2 import Environment, StrictUndefined  # Slow to import, and seldom needed.

    environment = Environment(
        autoescape=True, finalize=_shown, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=count, number="{:,}".format)
    template = environment.from_string(Path(__file__).with_name("audit.html").read_text(encoding="utf-8"))
    points = list(_points(state.original.lines, runs))
    return template.render(name=name, plan=plan, runs=runs, state=state, points=points, tier_names=NAMES)


def _shown(value: object) -> object:
    """Removes control characters from a value. What a macro returns is markup already, and stays as it is."""
    return printable(value) if type(value) is str else value


def _points(original: int, runs: Sequence[Run]) -> Iterator[_Point]:
    """Places the number of lines at the start, and after each finished round, in the template's chart."""
    sizes = [(0, original, False)]
    sizes += [(run.round, run.steps.finalize.lines, bool(run.error)) for run in runs if run.steps.finalize]
    top, last = max(lines for _, lines, _ in sizes) or 1, sizes[-1][0] or 1
    for number, lines, is_undone in sizes:
        yield _Point(number, lines, is_undone, x=round(70 + 700 * number / last), y=round(200 - 180 * lines / top))
