"""Puts text from models and repositories inside code marks, where no link, mention or HTML takes effect."""

import re

from fleet_rlm.domain.text import clip, one_line, printable

MAX_MARKDOWN = 60_000
"""GitHub refuses a comment of 65,536 characters."""


def span(text: str, limit: int = 1000) -> str:
    line = one_line(text, limit)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}"


def folded(title: str, text: str, limit: int = 3000) -> str:
    """Put text in a block that opens on a click. `title` is not escaped, so it must be ours."""
    body = clip(printable(text), limit)
    fence = _ticks(body, 3)
    return f"<details><summary>{title}</summary>\n\n{fence}text\n{body}\n{fence}\n\n</details>"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
