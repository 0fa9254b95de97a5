"""Printing. Every text is data: neither markup nor escape codes in it take effect."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import printable

STYLES = {
    **dict.fromkeys(("completed", "accepted"), "green"),
    **dict.fromkeys(("failed", "rejected", "error"), "red"),
    **dict.fromkeys(("waiting", "needs-review"), "yellow"),
    **dict.fromkeys(("pending", "blocked", "cancelled"), "dim"),
    "running": "cyan",
}


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.soft_wrap, made.width = True, 160
    return made


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def hanging(out: Console, label: Text, body: Text) -> None:
    """A body whose further lines start under its first. Only a terminal gets long lines wrapped."""
    if not out.is_terminal:
        out.print(label + Text("\n" + " " * label.cell_len).join(body.split("\n")))
        return
    grid = Table.grid()
    grid.add_column(no_wrap=True, width=label.cell_len)
    grid.add_column(overflow="fold")
    grid.add_row(label, body)
    out.print(grid)


def spend(usage: Usage) -> str:
    if not usage.tokens:
        return ""
    tokens = f"{usage.tokens / 1e6:.2f}M" if usage.tokens >= 1e6 else f"{usage.tokens / 1e3:.1f}k"
    return f"{tokens} tokens" + ("" if usage.cost is None else f", ${usage.cost:.{2 if usage.cost >= 0.1 else 4}f}")
