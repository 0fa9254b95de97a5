"""features.json, or the same in YAML."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.formats.source import parse_json, parse_yaml, read_text

_NAMES = ("features.json", "features.yaml", "features.yml")
_SHAPE = '{"features": [{"id": "...", "description": "..."}]}'


@dataclass(frozen=True)
class Plan:
    features: tuple[Feature, ...]
    brief: str = ""
    """The mission.md beside the features."""
    warnings: tuple[str, ...] = ()
    contract: tuple[Assertion, ...] = ()
    kit: Mapping[str, bytes] = field(default_factory=dict)
    """What a mission folder has in place of the repository's own, by paths such as `.factory/services.yaml`."""


def read_plan(path: Path) -> Plan:
    """Read a features file, or the one in a mission folder."""
    if path.is_dir():
        found = next((path / name for name in _NAMES if (path / name).is_file()), None)
        if found is None:
            raise FleetError(f"{path} holds no features.json. Name the file itself, or use --task.")
        path = found
    text = read_text(path)
    if path.suffix.lower() in (".md", ".markdown") or not text.strip():
        raise FleetError(f"{path} is not a features file. Write one like {_SHAPE}, or use --task.")
    parse = parse_yaml if path.suffix.lower() in (".yaml", ".yml") else parse_json
    features = parse_features(parse(text, str(path)), str(path))
    brief = path.with_name("mission.md")
    return Plan(features, read_text(brief) if brief.is_file() else "", _misspellings(features))


def parse_features(data: object, name: str) -> tuple[Feature, ...]:
    if isinstance(data, dict):
        data = data.get("features", [data] if "description" in data else None)
    if not isinstance(data, list):
        raise FleetError(f"{name} has no list of features. It should look like {_SHAPE}.")
    features = []
    for position, item in enumerate(data, 1):
        try:
            features.append(Feature.model_validate(item))
        except ValidationError as error:
            label = f" ({item['id']!r})" if isinstance(item, dict) and item.get("id") else ""
            raise FleetError(f"{name}, feature {position}{label}: {explain(error)}. Correct that field.") from None
    return tuple(features)


def _misspellings(features: tuple[Feature, ...]) -> tuple[str, ...]:
    """Unknown fields are kept, so a mistyped `offLimits` would otherwise guard nothing in silence."""
    known = [it.alias or name for name, it in Feature.model_fields.items()]
    unknown = {key: feature.id for feature in features for key in feature.model_extra or ()}
    return tuple(
        f"Feature {id_!r} has the unknown field {key!r}, which has no effect. Did you mean {close[0]!r}?"
        for key, id_ in list(unknown.items())[:100]
        if (close := difflib.get_close_matches(key, known, n=1, cutoff=0.8))
    )
