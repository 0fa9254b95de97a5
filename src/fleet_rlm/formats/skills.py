"""SKILL.md: front matter, then a procedure."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any, get_args

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Kind, Skill
from fleet_rlm.domain.text import printable
from fleet_rlm.formats.outline import cells
from fleet_rlm.formats.source import parse_yaml, squeezed, tidy_yaml

MAX_SKILL_CHARACTERS = 200_000

_FRONT_MATTER = re.compile(r"\s*+(?:#.*+\n\s*+)?---++[ \t]*+\n((?:.*+\n)*?)(?:---++|\.\.\.)[ \t]*+(?:\n|\Z)")
_ENTRY = re.compile(r"^([\w-]++)[ \t]*+:(.*+(?:\n++[ \t-].*+)*+)", re.MULTILINE)
_KEYS = r"name|description|kind|off_?limits|license|version|compatibility|(?:allowed|argument|user|disable)-[\w-]++"
_TITLE = r"\s*+(?:.*+\n\s*+)??"
_TABLE = re.compile(rf"{_TITLE}((?:\|.*+(?:\n|\Z))++)")
_BARE = re.compile(rf"\s*+(?:#.*+\n\s*+|---\s*+)??((?:{_KEYS}) *+:.*+(?:\n.++)*+)", re.IGNORECASE)
_COPIED = re.compile(rf"({_KEYS})(?:\t| {{2}}| *+\n)\s*+(.++)\s*+", re.IGNORECASE)
_FIRST_COPIED = re.compile(rf"{_TITLE}(?=name(?:\t| {{2}}| *+\n))")
_LIST_ITEMS = re.compile(r",(?![^{},]*+[,\w.*]{0,99}\})| - ")
_ALLOWED_NAME = re.compile(r"[^\W_]++(?:-[^\W_]++)*+")


def parse_skill(text: str, folder: str, name: str) -> Skill:
    """Parses a SKILL.md. Without a name of its own, a skill takes its folder's."""
    if len(text) > MAX_SKILL_CHARACTERS:
        raise FleetError(f"{name} is over {MAX_SKILL_CHARACTERS:,} characters. Move details into references/.")
    fields, body = front_matter(text, name)
    kind: Any = str(fields.get("kind") or "any").strip().lower()
    warnings: tuple[str, ...] = ()
    if kind not in get_args(Kind):
        kind, warnings = "any", (f"{name}: kind {kind!r} is not feature, refactor or any, so it counts as any.",)
    off_limits = fields.get("offlimits") or []
    if not isinstance(off_limits, list):
        off_limits = _LIST_ITEMS.split(f" {off_limits}".rstrip("]").replace(" [", " ", 1))
    return Skill(
        name=str(fields.get("name") or "").strip() or folder,
        description=str(fields.get("description") or "").strip(),
        body=body.strip(),
        kind=kind,
        off_limits=tuple(filter(None, (str(pattern or "").strip().strip("\"'`") for pattern in off_limits))),
        warnings=warnings,
        text=text,
    )


def skill_text(skill: Skill, name: str) -> str:
    """Writes the skill under another name, with the rest of its front matter as it was written."""
    renamed = re.sub(r"(?m)^name[ \t]*:.*", f"name: {name}", skill.text, count=1)
    if (parsed := parse_skill(renamed, name, name)).name == name and parsed.body == skill.body:
        return renamed
    fields = {"name": name, "description": skill.description, "kind": skill.kind, "offLimits": list(skill.off_limits)}
    entries = (f"{key}: {json.dumps(value)}" for key, value in fields.items())
    return "\n".join(["---", *entries, "---", "", skill.body, ""])


def spec_warnings(skill: Skill, name: str) -> Iterator[str]:
    """Yields what the Agent Skills specification forbids. Such a skill works here, and other tools may refuse it."""
    if len(skill.name) > 64 or skill.name != skill.name.lower() or not _ALLOWED_NAME.fullmatch(skill.name):
        fix = "Use at most 64 lower-case letters, digits and single hyphens"
        yield f"{name}: the Agent Skills specification forbids the name {skill.name[:80]!r}. {fix}."
    if not skill.description:
        yield f"{name} has no description. Add one to its front matter."


def front_matter(text: str, name: str) -> tuple[dict[str, Any], str]:
    """Returns the fields, with keys in lower case and without separators, and the rest of the text."""
    text = printable(text).lstrip("\ufeff")
    fields: dict[str, Any] = {}
    end = 0
    if match := _FRONT_MATTER.match(text):
        fields, end = _fields(textwrap.dedent(match[1]), name), match.end()
    if not fields and (match := _BARE.match(text)):
        block = match[1].partition("\n---")[0].partition("\n#")[0]
        fields, end = _fields(block, name), match.start(1) + len(block)
    if not fields and (match := _TABLE.match(text)):
        fields, end = _table(match[1]), match.end()
    if not fields and (match := _FIRST_COPIED.match(text)):
        end = match.end()
        while entry := _COPIED.match(text, end):
            if entry[1] in fields:
                break
            fields[entry[1]], end = entry[2], entry.end()
    return {squeezed(key): value for key, value in fields.items()}, text[end if fields else 0 :]


def _table(text: str) -> dict[str, str]:
    """Reads front matter that was copied from GitHub as a table, with the keys in the first row or column."""
    rows = [cells(row) for row in text.strip().split("\n") if row.strip("|-: \t")]
    keys = [key.strip("*").lower() for key in rows[0]] if rows else []
    if len(rows) == 2 and {"name", "description"} <= set(keys):
        return dict(zip(keys, rows[1], strict=False))
    fields = {row[0].strip("*").lower(): row[1] for row in rows if len(row) == 2}
    return fields if {"name", "description"} <= fields.keys() and "description" not in keys[1:] else {}


def _fields(text: str, name: str) -> dict[str, Any]:
    """Parses front matter entry by entry, so that one unquoted colon in a description spoils no other field."""
    fields: dict[str, Any] = {}
    for entry in _ENTRY.finditer(text):
        try:
            parsed = parse_yaml(tidy_yaml(entry[0]), name)
        except FleetError:
            parsed = None
        value = parsed.get(entry[1], entry[2]) if isinstance(parsed, dict) else " ".join(entry[2].split())
        is_prose = entry[1].lower() in ("name", "description") and not isinstance(value, str | None)
        fields[entry[1]] = " ".join(entry[2].split()) if is_prose else value
    return fields
