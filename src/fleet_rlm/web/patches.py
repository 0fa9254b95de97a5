"""A patch from git as files of numbered, highlighted rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from markupsafe import Markup

from fleet_rlm.web import markup

MAX_ROWS, MAX_ROWS_OF_A_FILE, MAX_FILES, MAX_WIDTH = 4000, 1500, 300, 2000
_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")
_NAMED = re.compile(r"^(?:\+\+\+|---) (\"?)[ab]/(.*?)\t?$|^rename to (\"?)(.*)$", re.MULTILINE)
_FATES = {"new file": "new", "deleted file": "deleted", "rename from": "renamed", "Binary files": "binary"}


class Row(NamedTuple):
    kind: str
    old: int | None
    new: int | None
    text: Markup


@dataclass(frozen=True)
class File:
    path: str
    notes: tuple[str, ...]
    added: int
    removed: int
    rows: tuple[Row, ...]
    left_out: int


@lru_cache(16)
def files(patch: str) -> tuple[list[File], int]:
    """And how many more there are."""
    found, room, parts = [], MAX_ROWS, re.split(r"(?m)^diff --git ", patch)[1:]
    for part in parts[:MAX_FILES]:
        head, *hunks = re.split(r"\n(?=@@ -)", part.removesuffix("\n"))
        path, rows, lines = _path(head), list[Row](), [it for hunk in hunks for it in hunk.split("\n")]
        most = min(room, MAX_ROWS_OF_A_FILE)
        for hunk in hunks:
            rows += _rows(hunk.split("\n")[: most - len(rows)], path) if len(rows) < most else ()
        room -= len(rows)
        notes = [word for start, word in _FATES.items() if f"\n{start}" in head]
        notes += [f"mode {it}" for it in re.findall(r"\nnew mode (\d+)", head)]
        added, removed = (sum(it.startswith(sign) for it in lines) for sign in "+-")
        found.append(File(path, tuple(notes), added, removed, tuple(rows), len(lines) - len(rows)))
    return found, len(parts) - len(found)


def _path(head: str) -> str:
    name: str
    if named := _NAMED.findall(head):
        quote, name = named[-1][0] + named[-1][2], named[-1][1] + named[-1][3]
    else:  # The line has the same name twice.
        both = head.partition("\n")[0]
        half = both[len(both) // 2 + 1 :]
        quote, name = '"' * half.startswith('"'), half.removeprefix('"')[2:]
    if not quote:
        return name
    try:
        return name.removesuffix('"').encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    except ValueError:  # The patch is cut here.
        return name


def _rows(lines: list[str], path: str) -> Iterator[Row]:
    head, *body = lines
    old, new = map(int, start.groups()) if (start := _HUNK.match(head)) else (0, 0)
    yield Row("hunk", None, None, markup.code(head))
    texts = ("" if it.startswith("\\") else it[1:MAX_WIDTH] + " […]" * (len(it) > MAX_WIDTH) for it in body)
    painted = markup.lines("\n".join(it.removesuffix("\r") for it in texts), path) if body else []
    for line, text in zip(body, painted, strict=True):
        kind = {"+": "added", "-": "removed", "\\": "hunk"}.get(line[:1], "same")
        in_old, in_new = kind in ("same", "removed"), kind in ("same", "added")
        yield Row(kind, old if in_old else None, new if in_new else None, markup.code(line) if kind == "hunk" else text)
        old, new = old + in_old, new + in_new
