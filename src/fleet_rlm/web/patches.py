"""Turns a patch from git into files of numbered, highlighted rows. The patch may be cut at any place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from markupsafe import Markup
from unidiff.constants import RE_HUNK_HEADER
from unidiff.patch import PatchSet

from fleet_rlm.domain.verdict import Finding
from fleet_rlm.web import markup

MAX_ROWS, MAX_ROWS_OF_A_FILE, MAX_FILES, MAX_WIDTH = 4000, 1500, 300, 2000
_LONGEST_QUOTE = 200
_NAMED = re.compile(r"^(?:\+\+\+|---) (\"?)[ab]/(.*?)\t?$|^rename to (\"?)(.*)$", re.MULTILINE)
_NOTES = {"new file": "new", "deleted file": "deleted", "rename from": "renamed", "Binary files": "binary"}
_KINDS = {"+": "added", "-": "removed", " ": "same", "\\": "hunk"}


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
    """Return the files that fit on a page, and the number of those that do not."""
    shown, rows_left, parts = [], MAX_ROWS, re.split(r"(?m)^diff --git ", patch)[1:]
    for part in parts[:MAX_FILES]:
        header, *hunks = re.split(r"\n(?=@@ -)", part.removesuffix("\n"))
        path, rows, lines = _path(header), list[Row](), [line for hunk in hunks for line in hunk.split("\n")]
        limit = min(rows_left, MAX_ROWS_OF_A_FILE)
        for hunk in hunks:
            rows += _rows(hunk.split("\n")[: limit - len(rows)], path) if len(rows) < limit else ()
        rows_left -= len(rows)
        notes = [word for start, word in _NOTES.items() if f"\n{start}" in header]
        notes += [f"mode {mode}" for mode in re.findall(r"\nnew mode (\d+)", header)]
        added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        shown.append(File(path, tuple(notes), added, removed, tuple(rows), len(lines) - len(rows)))
    return shown, len(parts) - len(shown)


def findings_by_line(file: File, findings: Sequence[Finding]) -> dict[int, list[Finding]]:
    """Place findings on a file's rows. Merges and later edits move lines, so a quoted line is found by its text."""
    own = [finding for finding in findings if finding.path == file.path and finding.line]
    texts = {row.new: _without_whitespace(row.text.striptags()) for row in file.rows if row.new} if own else {}
    placed: dict[int, list[Finding]] = {}
    for finding in own:
        first = finding.evidence.partition("\n")[0]
        line, quoted = finding.line or 0, _without_whitespace(markup.code(first).striptags())
        if finding.severity == "note" and quoted:
            is_cut = len(first) >= _LONGEST_QUOTE
            same = [number for number, text in texts.items() if (text.startswith(quoted) if is_cut else text == quoted)]
            line = min((abs(number - line), number) for number in same)[1] if same else 0
        if line in texts:
            placed.setdefault(line, []).append(finding)
    return placed


def _without_whitespace(text: str) -> str:
    return "".join(text.split())


def _path(header: str) -> str:
    """Read a file's name. unidiff leaves git's quoting in it, and refuses a name that contains " b/"."""
    name: str
    if named := _NAMED.findall(header):
        is_quoted, name = bool(named[-1][0] or named[-1][2]), named[-1][1] + named[-1][3]
    else:  # The first line has the same name twice.
        both = header.partition("\n")[0]
        half = both[len(both) // 2 + 1 :]
        is_quoted, name = half.startswith('"'), half.removeprefix('"')[2:]
    if not is_quoted:
        return name
    try:
        return name.removesuffix('"').encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    except ValueError:  # The patch is cut here.
        return name


def _rows(lines: Sequence[str], path: str) -> Iterator[Row]:
    """Parse one hunk. unidiff refuses one that is cut, so it gets a header with the sizes of what is left."""
    header, body = lines[0], [line if line[:1] in _KINDS else f" {line}" for line in lines[1:]]
    yield Row("hunk", None, None, markup.code(header))
    old_start, new_start = match.group(1, 3) if (match := RE_HUNK_HEADER.match(header)) else (0, 0)
    old_size, new_size = (sum(line[0] in (" ", sign) for line in body) for sign in "-+")
    # A line of context is added, or unidiff would end the hunk before a last "No newline" marker.
    sizes = f"@@ -{old_start},{old_size + 1} +{new_start},{new_size + 1} @@"
    parsed = PatchSet(["--- a", "+++ b", sizes, *body, " "])[0][0][:-1]
    code = ["" if line.line_type == "\\" else line.value.removesuffix("\r") for line in parsed]
    code = [text if len(text) < MAX_WIDTH else f"{text[: MAX_WIDTH - 1]} […]" for text in code]
    highlighted = markup.lines("\n".join(code), path) if parsed else []
    for line, text in zip(parsed, highlighted, strict=True):
        kind = _KINDS[line.line_type]
        yield Row(kind, line.source_line_no, line.target_line_no, markup.code(str(line)) if kind == "hunk" else text)
