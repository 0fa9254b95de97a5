"""The form with which a feature is added or reworded, in a plan or in a mission."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_ID_LENGTH, Feature, Kind
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.features import parse_features
from fleet_rlm.serving import requests

_Lines = Annotated[list[str], Field(max_length=1000)] | None


class FeatureForm(requests.Request):
    """It holds only the fields that the user has changed, so the others stay as they were written."""

    id: str | None = Field(None, max_length=MAX_ID_LENGTH)
    description: str | None = Field(None, max_length=100_000)
    expected_behavior: _Lines = None
    preconditions: _Lines = None
    verification_steps: _Lines = None
    depends_on: _Lines = None
    fulfills: _Lines = None
    may_change_tests: _Lines = None
    off_limits: _Lines = None
    acceptance: _Lines = None
    skill_name: str | None = Field(None, max_length=200)
    milestone: str | None = Field(None, max_length=200)
    kind: Kind | None = None

    def applied_to(self, feature: Feature | None) -> Feature:
        """Return the feature with these changes, or without one a new feature that waits only for those it names."""
        old: dict[str, Any] = feature.model_dump(by_alias=False) if feature else {"depends_on": ()}
        fields = old | encodable(self.model_dump(include=self.model_fields_set & set(FeatureForm.model_fields)))
        for name in self.model_fields_set:
            if isinstance(fields.get(name), list):
                fields[name] = _rejoined(fields[name], old.get(name) or ())
        if not (fields.get("id") and (fields.get("description") or "").strip()):
            raise FleetError("A feature needs an id and a description. Fill in both.")
        return parse_features([fields], "The form")[0]


def _rejoined(lines: list[str], items: Sequence[str]) -> list[str]:
    """Put back each item of several lines, such as a script, that the form has split and the user has left alone."""
    for item in items:
        own = [line.strip() for line in item.split("\n") if line.strip()]
        starts = (at for at in range(len(lines)) if lines[at : at + len(own)] == own)
        if len(own) > 1 and (start := next(starts, None)) is not None:
            lines = [*lines[:start], item, *lines[start + len(own) :]]
    return lines
