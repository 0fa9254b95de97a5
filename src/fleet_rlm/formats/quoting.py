"""Parses YAML that holds shell commands, adding the quotes that its author left out."""

import json
import re
import shlex
from collections.abc import Callable
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import parse_yaml, tidy_yaml

_ENTRY = re.compile(r"( *+(?:- ++)?[\w.-][\w.:-]*+(?<=:)[ \t]++| *+- ++)(\S.*)")
_BLOCK = re.compile(r"[|>][-+\d]{0,2}\s*+(?:#.*)?")
_SHELL_ONLY = re.compile(r"! |\[\[? ++(?:! )?-[a-zA-Z] ")
_LIKE_A_KEY = re.compile(r"[\w.-]++:(?:\s|$)")


def parse_shell_yaml(text: str, name: str) -> tuple[Any, str]:
    """Returns the data and the corrected text, in which no line has moved."""
    # YAML would drop the `!` of `! grep x`, and take `[ -f x ]` for a list.
    text = _quoted(tidy_yaml(text), lambda value: bool(_SHELL_ONLY.match(value)))
    try:
        return parse_yaml(text, name), text
    except FleetError:
        text = _quoted(re.sub(r"(?<![ \t])[ \t]++$", "", text, flags=re.MULTILINE), _is_plainly_a_command)
        return parse_yaml(text, name), text


def _quoted(text: str, needs_quotes: Callable[[str], bool]) -> str:
    lines = text.split("\n")
    block = None
    for at, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if not line.strip() or (block is not None and indent > block):
            continue
        entry = _ENTRY.fullmatch(line.rstrip())
        block = indent if entry and _BLOCK.fullmatch(entry[2]) else None
        if entry and block is None and needs_quotes(entry[2]):
            lines[at] = entry[1].replace("\t", " ") + json.dumps(entry[2], ensure_ascii=False)
        elif entry:
            lines[at] = entry[1].replace("\t", " ") + line[entry.start(2) :]
    return "\n".join(lines)


def _is_plainly_a_command(value: str) -> bool:
    """Says whether a value is valid shell and invalid YAML, and no mistyped map, list, alias or string."""
    if _LIKE_A_KEY.match(value) or value[0] in "{[*&!" or (value[0] in "\"'" and value[-1] == value[0]):
        return False
    try:
        parse_yaml(f"key: {value}", "")
    except FleetError:
        try:
            return bool(shlex.split(value, comments=True))
        except ValueError:
            return False
    return False
