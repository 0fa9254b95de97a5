"""Prints to the terminal. Every text is data: neither markup nor escape codes in it take effect."""

import json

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
    out = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not out.is_terminal:
        out.soft_wrap, out.width = True, 160
    return out


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def print_hanging(out: Console, label: Text, body: Text) -> None:
    """Print a label and a body with a hanging indent. Only a terminal gets long lines wrapped."""
    if not out.is_terminal:
        out.print(label + Text("\n" + " " * label.cell_len).join(body.split("\n")))
        return
    grid = Table.grid()
    grid.add_column(no_wrap=True, width=label.cell_len)
    grid.add_column(overflow="fold")
    grid.add_row(label, body)
    out.print(grid)


def usage_text(usage: Usage) -> str:
    if not usage.tokens:
        return ""
    tokens = f"{usage.tokens / 1e6:.2f}M" if usage.tokens >= 1e6 else f"{usage.tokens / 1e3:.1f}k"
    return f"{tokens} tokens" + ("" if usage.cost is None else f", ${usage.cost:.{2 if usage.cost >= 0.1 else 4}f}")


def used_text(usage: Usage) -> str:
    unknown = "; the price is unknown" if usage.tokens and usage.cost is None else ""
    return f"Used {usage_text(usage) or 'nothing'}{unknown}."


def print_json(document: object) -> None:
    """Print a model, or plain data that may hold models."""
    print(json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json")), flush=True)


def print_result(document: object, text: str, *, as_json: bool) -> None:
    """Print a command's result: the document for `--json`, and otherwise the text."""
    if as_json:
        print_json(document)
    else:
        print_lines(text)


def print_error(error: BaseException, *, as_json: bool) -> None:
    message = Text("Error: ", "bold red").append(plain(str(error), "not bold default"))
    console(stderr=True).print(message, soft_wrap=True)
    if as_json:
        print_json({"error": str(error)})


def print_lines(text: str, style: str = "", *, stderr: bool = False) -> None:
    """Print text without breaking its lines, so that paths and commands can be copied."""
    console(stderr=stderr).print(plain(text, style), soft_wrap=True)
