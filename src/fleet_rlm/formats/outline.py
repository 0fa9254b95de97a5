"""Reads Markdown line by line, as people write it.

A CommonMark parser lets one open or nested fence swallow the headings after it, and finds none in a copied page.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import printable

MAX_CHARACTERS = 2_000_000
MAX_LINES = 100_000

_FENCE = re.compile(r"\s*+(?:(?:[-*+]|\d++[.)])\s++)?(`{3,}+|~{3,}+)\s*+([^`]*)")
_HEADING = re.compile(r"[ \xa0]{0,3}(#{1,6})(?:\s++|(?=[A-Z][a-zA-Z]{2,8}[ -])|$)(.*)")
_BULLET = re.compile(r"\s*+(?:[-*+•◦]|\d++[.)])\s++")
_BOX = re.compile(r"\[(?P<mark>[\sxX]|[~-](?=\]\*?\s))\](?P<star>\\?\*(?=\s))?\s*+")
"""Kiro writes `[-]` or `[~]` for a task that has begun or is queued, and `[ ]*` for one that is optional."""
_BOLD = re.compile(r"(?<!/)\*\*(?!/)|[\u200b\ufeff]")
_RULE = re.compile(r"\s*+([-*_=])(?:\s*+\1){2,}+\s*+")


@dataclass(frozen=True)
class Fence:
    mark: str
    language: str
    depth: int = 1

    def after(self, other: Self | None) -> "Fence | None":
        """Returns the fence that is open after another line. Quoted Markdown may hold fences of its own."""
        if other is None or not other.mark.startswith(self.mark):
            return self
        depth = self.depth + (self.language in ("markdown", "md", "mdx") if other.language else -1)
        return Fence(self.mark, self.language, depth) if depth else None


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    label: str
    """The text without its heading marks, bullet, check box and bold."""
    level: int = 0
    """The heading's level, or 0 for any other line."""
    bullet: bool = False
    ticked: bool | None = None
    fence: Fence | None = None
    is_optional: bool = False

    @property
    def indent(self) -> int:
        text = self.text.expandtabs(4)
        return len(text) - len(text.lstrip())


def read_lines(text: str, name: str) -> list[Line]:
    if len(text) > MAX_CHARACTERS or max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise FleetError(f"{name} is over the limit of {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. Split it.")
    lines = printable(text.replace("\f", "")).lstrip("\ufeff").split("\n")
    return [_line(number, line) for number, line in enumerate(lines, 1)]


def _line(number: int, text: str) -> Line:
    if fence := _FENCE.fullmatch(text):
        return Line(number, text, "", fence=Fence(fence[1], "".join(fence[2].lower().split()[:1])))
    label, level, bullet = text, 0, None
    if heading := _HEADING.match(label):
        label, level = re.sub(r" #++$", "", heading[2].rstrip()), len(heading[1])
    elif bullet := _BULLET.match(label):
        label = label[bullet.end() :]
    box = _BOX.match(label)
    parts = label[box.end() if box else 0 :].split("`")
    parts[::2] = [re.sub(r"\s+", " ", _BOLD.sub("", part)) for part in parts[::2]]
    ticked, is_optional = box["mark"] in "xX" if box else None, bool(box and box["star"])
    return Line(number, text, "`".join(parts).strip(), level, bool(bullet), ticked, is_optional=is_optional)


def fenced(lines: Sequence[Line]) -> set[int]:
    """Returns the numbers of the lines that are code, with their fences."""
    found: set[int] = set()
    fence = None
    for line in lines:
        if fence or line.fence:
            found.add(line.number)
        fence = fence.after(line.fence) if fence else line.fence
    return found


def joined(lines: Sequence[Line]) -> str:
    """Joins the lines' text, without blank lines and rules around it."""
    kept = [at for at, line in enumerate(lines) if line.text.strip() and not _RULE.fullmatch(line.text)]
    return "\n".join(line.text.rstrip() for line in lines[kept[0] : kept[-1] + 1]) if kept else ""


def cells(row: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]
