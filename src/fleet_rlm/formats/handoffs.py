"""Reads a handoff from a file: bare, flat, or inside Factory's envelope."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.formats.source import parse_data, place, read_text

_OUTCOME = ("successState", "returnToOrchestrator")


def read_handoff(path: Path) -> Handoff:
    text = read_text(path)
    return parse_handoff(parse_data(text, str(path)), str(path), text)


def parse_handoff(data: object, name: str, text: str = "") -> Handoff:
    """Checks parsed data as a handoff. Given the text that it came from, an error names its line."""
    if isinstance(data, dict):
        outer = _fields(data)
        inner = _fields(outer["handoff"]) if isinstance(outer.get("handoff"), dict) else outer
        if clash := [key for key in _OUTCOME if key in outer and inner.get(key, outer[key]) != outer[key]]:
            raise FleetError(f"{place(text, name, clash[0])}: {clash[0]} differs inside the handoff. Remove one.")
        data = _normalized({key: outer[key] for key in _OUTCOME if key in outer} | inner)
    try:
        return Handoff.model_validate(data)
    except ValidationError as error:
        where = place(text, name, "handoff", *error.errors()[0]["loc"])
        cause = f"this is not a handoff: {explain(error)}"
        raise FleetError(f"{where}: {cause}. Its form is in docs/handoff.schema.json.") from None


def _fields(data: dict[Any, Any]) -> dict[Any, Any]:
    """Spells known fields in camelCase, and drops the empty ones."""
    known = {name: to_camel(name) for name in (*Handoff.model_fields, "commands_run", "interactive_checks")}
    fields = {known.get(key, key): value for key, value in data.items()}
    return {key: value for key, value in fields.items() if key not in known.values() or value not in (None, "", [], {})}


def _normalized(data: dict[Any, Any]) -> dict[Any, Any]:
    if summary := data.get("salientSummary") or data.get("summary") or data.get("whatWasImplemented"):
        data["salientSummary"] = summary
    if isinstance(data.get("successState"), str):
        data["successState"] = data["successState"].strip().lower()
    for section, keys in (("verification", ("commandsRun", "interactiveChecks")), ("tests", ("added",))):
        given = data.get(section, {})
        if isinstance(given := {keys[0]: given} if isinstance(given, list) else given, dict):
            flat = {key: data.pop(key) for key in keys if key in data and key not in given}
            fields = flat | _fields(given)
            data[section] = fields | {key: _listed(fields[key]) for key in keys if key in fields}
    if isinstance(tests := data["tests"], dict) and isinstance(tests.get("added"), list):
        tests["added"] = [{"file": test} if isinstance(test, str) else test for test in tests["added"]]
    return data | {"discoveredIssues": _listed(data.get("discoveredIssues"))}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
