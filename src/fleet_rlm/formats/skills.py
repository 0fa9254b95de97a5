"""SKILL.md: front matter, then a procedure."""

import re
from typing import Any, get_args

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Kind
from fleet_rlm.domain.skill import Skill
from fleet_rlm.formats.source import parse_yaml

MAX_SKILL_CHARACTERS = 200_000

_FRONT_MATTER = re.compile(r"\A\s*(?:#[^\n]*\n\s*)?---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_ENTRY = re.compile(r"^([\w-]+):(.*(?:\n[ \t-].*)*)", re.MULTILINE)


def parse_skill(text: str, folder: str, name: str) -> Skill:
    """Without a name of its own, a skill takes its folder's."""
    if len(text) > MAX_SKILL_CHARACTERS:
        raise FleetError(f"{name} is over {MAX_SKILL_CHARACTERS:,} characters. Move details into references/.")
    match = _FRONT_MATTER.match(text)
    fields = _fields(match[1] or "", name) if match else {}
    kind: Any = fields.get("kind") or "any"
    warnings: tuple[str, ...] = ()
    if kind not in get_args(Kind):
        kind, warnings = "any", (f"{name}: kind {kind!r} is not feature, refactor or any, so it counts as any.",)
    off_limits = fields.get("offLimits") or fields.get("off_limits") or []
    return Skill(
        name=str(fields.get("name") or folder).strip(),
        description=str(fields.get("description") or "").strip(),
        body=(text[match.end() :] if match and fields else text).strip(),
        kind=kind,
        off_limits=tuple(map(str, off_limits if isinstance(off_limits, list) else [off_limits])),
        warnings=warnings,
    )


def _fields(text: str, name: str) -> dict[str, Any]:
    """Entry by entry, so that one unquoted colon in a description spoils no other field."""
    fields: dict[str, Any] = {}
    for entry in _ENTRY.finditer(text):
        try:
            parsed = parse_yaml(entry[0], name)
        except FleetError:
            parsed = None
        fields[entry[1]] = parsed.get(entry[1]) if isinstance(parsed, dict) else " ".join(entry[2].split())
    return fields
