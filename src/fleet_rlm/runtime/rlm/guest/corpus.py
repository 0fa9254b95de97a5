"""Runs in the interpreter: the functions with which a model reads its files. They stream, so size costs no memory."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Iterator

_paths: dict[str, str]
"""Where each file's text is. The host sets it."""


def _lines(name: str) -> Iterator[tuple[int, str]]:
    if name not in _paths:
        raise KeyError(f"{name!r} is not in `files`")
    with open(_paths[name], encoding="utf-8", errors="replace", newline="\n") as file:
        yield from enumerate(file, 1)


def read(name: str, start: int = 1, end: int | None = None) -> str:
    return "".join(line for _, line in itertools.islice(_lines(name), max(start, 1) - 1, end))


def grep(pattern: str, glob: str = "*", limit: int = 40) -> str:
    regex, found = re.compile(pattern, re.IGNORECASE), []
    for name in fnmatch.filter(_paths, glob):
        for number, line in _lines(name):
            if match := regex.search(line):
                start = max(0, match.start() - 150)
                found.append(f"{name}:{number}: {line[start : start + 350].rstrip()}")
                if len(found) >= limit:
                    return "\n".join([*found, f"[stopped at {limit} matches]"])
    return "\n".join(found) or "No match."


def chunks(name: str, size: int = 20_000) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    room, parts = 0, found.get("", [])
    for number, line in _lines(name):
        step = size if line.isascii() else max(1, size // 4)  # The size is in bytes, as the limit on a prompt is.
        for at in range(0, len(line), step):
            if (length := len((piece := line[at : at + step]).encode())) > room:
                room, parts = size, found.setdefault(f"{name}:{number}+{at}" if at else f"{name}:{number}", [])
            parts.append(piece)
            room -= length
    return {key: "".join(parts) for key, parts in found.items()}
