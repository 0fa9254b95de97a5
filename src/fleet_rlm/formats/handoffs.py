"""A handoff in a file: bare, or inside Factory's envelope."""

from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.formats.source import parse_json, read_text


def read_handoff(path: Path) -> Handoff:
    return parse_handoff(parse_json(read_text(path), str(path)), str(path))


def parse_handoff(data: object, name: str) -> Handoff:
    if isinstance(data, dict) and isinstance(data.get("handoff"), dict):
        data = {key: data[key] for key in ("successState", "returnToOrchestrator") if key in data} | data["handoff"]
    try:
        return Handoff.model_validate(data)
    except ValidationError as error:
        raise FleetError(
            f"{name} is not a handoff: {explain(error)}. Its form is in docs/handoff.schema.json."
        ) from None
