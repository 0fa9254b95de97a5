"""Reads the errors that a linter, a formatter or a type checker prints. Warnings that fail no gate are left out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fleet_rlm.domain.text import printable

_MAX_LINE = 2000
_PLAIN_LETTERS = "\x1b(B"
"""The escape with which mypy ends each coloured part."""
_PATH = r"(?P<path>[^\s:][^:\n]*\.\w+)(?::cell \d+)?"
_LINE = rf"{_PATH}:(?P<line>\d+)"
_PLACE = rf"{_LINE}:(?P<column>\d+)"
_ARROW = rf"\n *--> {_PLACE}"
_RUFF_CODE = r"(?P<code>[A-Z]+\d+|[a-z]+(?:-[a-z]+)+(?=:)|unformatted|SyntaxError):? (?:\[\*\] )?"
_WRAPPED = r"(?:(?:\n(?![^\n:]+:\d+:)\S.*){1,20}(?=\n {4}.*\n +\^))?"
"""The rest of a message that `mypy --pretty` has spread over several lines."""
_FORMATS = [
    (tool, re.compile(f"^{pattern}", re.MULTILINE))
    for tool, pattern in (
        ("tsc", r"(?P<path>\S.*?)\((?P<line>\d+),(?P<column>\d+)\): error (?P<code>TS\d+): (?P<message>.*)"),
        ("tsc", rf"{_PLACE} - error (?P<code>TS\d+): (?P<message>.*)"),
        ("pyright", rf" +{_PLACE} - error: (?P<message>.*)"),
        ("mypy", rf"{_LINE}(?::(?P<column>\d+))?(?::\d+:\d+)?: error: (?P<message>.*{_WRAPPED})"),
        ("pylint", rf"{_PLACE}: (?P<code>[CRWEF]\d{{4}}): (?P<message>.*)"),
        ("go", r"(?:(?P<code>vet): )?(?P<path>[^\s:]+\.go):(?P<line>\d+):(?P<column>\d+): (?P<message>.*)"),
        ("ruff or flake8", rf"{_PLACE}: {_RUFF_CODE}(?P<message>.*)"),
        ("ruff or flake8", rf"{_RUFF_CODE}(?P<message>.*){_ARROW}"),
        ("cargo", rf"error(?:\[(?P<code>[\w-]+)\])?: (?P<message>.*){_ARROW}"),
        ("formatter", r"(?P<message>[Ww]ould reformat):? (?P<path>.+)"),
    )
]
_ESLINT_FILE = re.compile(r"^(\S.*)\n((?: +\d+:\d+ +(?:error|warning) .*\n?)+)", re.MULTILINE)
_ESLINT_ERROR = re.compile(r"^ +(\d+):(\d+) +error +(.*)", re.MULTILINE)
_ACROSS_FILES = ("R0801", "R0401")
"""pylint's duplicates and import cycles, whose places and number vary between runs on the same files."""


class Diagnostic(NamedTuple):
    tool: str
    path: str
    """As the tool prints it: absolute, or from the folder in which the tool ran."""
    line: int
    column: int
    code: str
    message: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part)
        return " ".join(filter(None, (f"{place}:", self.code, self.message)))


def read(output: str) -> list[Diagnostic]:
    """Return each error once, though a tool may print it again for another target."""
    text = "\n".join(line[:_MAX_LINE].rstrip() for line in printable(output.replace(_PLAIN_LETTERS, "")).split("\n"))
    by_position: dict[int, Diagnostic] = {}
    for tool, pattern in _FORMATS:
        for match in pattern.finditer(text):
            parts = match.groupdict()
            line, column = (int((parts.get(name) or "0")[:9]) for name in ("line", "column"))
            path, message = match["path"].removeprefix("./"), " ".join(match["message"].split())
            by_position.setdefault(
                match.start(), Diagnostic(tool, path, line, column, parts.get("code") or "", message)
            )
    found = [*(error for _, error in sorted(by_position.items())), *_from_eslint(text)]
    return [error for error in dict.fromkeys(found) if error.code not in _ACROSS_FILES]


def _from_eslint(text: str) -> Iterator[Diagnostic]:
    for path, rows in _ESLINT_FILE.findall(text):
        for line, column, rest in _ESLINT_ERROR.findall(rows):
            message, _, rule = rest.rpartition("  ") if "  " in rest else (rest, "", "")
            yield Diagnostic("eslint", path, int(line[:9]), int(column[:9]), rule, message.strip())
