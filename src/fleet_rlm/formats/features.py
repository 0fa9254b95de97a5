"""Checks parsed JSON or YAML as a list of features, in each of the shapes and spellings that people write."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.formats.source import place

MAX_WARNINGS = 100
DONE_FLAGS = ("passes", "complete", "completed", "done")

SHAPE = '{"features": [{"id": "...", "description": "..."}]}'
_OPEN = {"", "pending", "inprogress", "todo", "open", "notstarted", "planned", "running", "failed", "blocked"}
_SYNONYMS = {"skill": "skillName", **dict.fromkeys(("dependencies", "deps", "blockedBy", "needs"), "dependsOn")}
_FIELDS = {name.replace("_", ""): to_camel(name) for name in Feature.model_fields}
_FIELDS["expectedbehaviour"] = "expectedBehavior"

_Path = tuple[str | int, ...]


def capped(warnings: Sequence[str]) -> tuple[str, ...]:
    more = len(warnings) - MAX_WARNINGS
    return (*warnings[:MAX_WARNINGS], *([f"There are {more:,} more warnings."] if more > 0 else []))


def parse_features(data: object, name: str, text: str = "") -> tuple[Feature, ...]:
    """Checks parsed data as features. Given the text that it came from, an error names its line."""
    features = []
    for position, (path, item) in enumerate(_items(data, name), 1):
        try:
            features.append(Feature.model_validate(_respelled(item) if isinstance(item, dict) else item))
        except ValueError as error:
            label = f" ({str(item['id'])[:80]!r})" if isinstance(item, dict) and item.get("id") else ""
            at = error.errors()[0]["loc"] if isinstance(error, ValidationError) else ()
            cause = explain(error) if isinstance(error, ValidationError) else error
            where = f"{place(text, name, *path, *at)}, feature {position}{label}"
            raise FleetError(f"{where}: {cause}. Correct that field.") from None
    return tuple(features)


def _items(data: object, name: str) -> list[tuple[_Path, Any]]:
    match data:
        case list():
            return [((at,), item) for at, item in enumerate(data)]
        case {"features": list(items), "milestones": list(groups)} if items or not groups:
            return [(("features", at), item) for at, item in enumerate(_grouped(items, groups, name))]
        case {"features": list(items), **rest} if items or "milestones" not in rest:
            return [(("features", at), item) for at, item in enumerate(items)]
        case {"features": dict(items)} if all(isinstance(item, dict) for item in items.values()):
            return [(("features", key), {"id": key} | item) for key, item in items.items()]
        case {"milestones": [_, *_] as groups} if all(map(_is_milestone, groups)):
            return [
                (("milestones", number, "features", at), _label(group) | item if isinstance(item, dict) else item)
                for number, group in enumerate(groups)
                for at, item in enumerate(group["features"])
            ]
        case {"description": _, **rest} if not rest.keys() & {"features", "tasks"} and not any(_unknown_lists(data)):
            return [((), data)]
    if found := list(islice(_unknown_lists(data), 3)):
        held = f"It holds the list {' and '.join(repr(key[:80]) for key in found)}, in a form that is not known."
        raise FleetError(f"{name} has no list of features. {held} It should look like {SHAPE}.")
    raise FleetError(f"{name} has no list of features. It should look like {SHAPE}.")


def _unknown_lists(data: object, *, is_top: bool = True) -> Iterator[str]:
    """Yields the names of the lists that may hold tasks. One feature may have lists of words, such as its labels."""
    if not isinstance(data, dict):
        return
    is_feature = not is_top or "id" in data
    for key, value in data.items():
        if is_top and _squeezed(str(key)) in _FIELDS:
            continue
        if isinstance(value, list) and any(isinstance(item, dict) or not is_feature for item in value):
            yield str(key)
        yield from (f"{key}.{inner}" for inner in _unknown_lists(value, is_top=False))


def _is_milestone(group: object) -> bool:
    return isinstance(group, dict) and isinstance(group.get("features"), list)


def _label(milestone: dict[str, Any]) -> dict[str, Any]:
    return {"milestone": milestone.get("id") or milestone.get("name")}


def _grouped(items: list[Any], groups: list[Any], name: str) -> list[Any]:
    """Gives features their milestones. Beside a list of features, a milestone can only name some of them."""
    ids, milestones = {str(item.get("id")) for item in items if isinstance(item, dict)}, {}
    for group in filter(_is_milestone, groups):
        for member in group["features"]:
            id_ = str(member.get("id") if isinstance(member, dict) else member)
            if isinstance(member, dict) and id_ not in ids:
                raise FleetError(f"{name} has features both at the top and inside milestones. Keep them in one place.")
            milestones[id_] = _label(group)
    return [milestones.get(str(item.get("id")), {}) | item if isinstance(item, dict) else item for item in items]


def _respelled(item: dict[Any, Any]) -> dict[Any, Any]:
    """Gives known fields their own names, however they were spelled. A title stands in for a missing description."""
    found: dict[Any, Any] = {}
    for key, value in item.items():
        own = _FIELDS.get(_squeezed(str(key)))
        if own and value is None:
            continue
        if found.setdefault(own or key, value) is not value and found[own or key] != value:
            raise ValueError(f"{own} is given twice, once as {key}")
    if not found.get("description") and (title := found.get("title") or found.get("name")):
        found["description"] = title
    if any(found.get(flag) is True for flag in DONE_FLAGS):
        found.setdefault("status", "completed")
    return found


def _squeezed(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def likely_mistakes(features: Sequence[Feature]) -> list[str]:
    """Returns a warning for each field that is valid, but probably not what its author meant."""
    return [*_misspellings(features), *_statuses(features), *_joined_paths(features)]


def _statuses(features: Sequence[Feature]) -> Iterator[str]:
    to_run = (feature for feature in features if not feature.closed_as)
    odd = {feature.status: feature.id for feature in to_run if _squeezed(feature.status or "") not in _OPEN}
    for status, id_ in odd.items():
        yield f"Feature {id_!r} has the unknown status {status!r}, so it will run. To skip it, write 'completed'."


def _joined_paths(features: Sequence[Feature]) -> Iterator[str]:
    for feature in features:
        for pattern in (path for path in (*feature.off_limits, *feature.may_change_tests) if "," in path):
            yield f"Feature {feature.id!r} has {pattern[:80]!r} as one path. If it is several, write a list."


def _misspellings(features: Sequence[Feature]) -> Iterator[str]:
    """Warns of fields that look mistyped. Unknown ones are kept, so `offLimit` would guard nothing in silence."""
    known = [info.alias or name for name, info in Feature.model_fields.items()]
    unknown = {key: feature.id for feature in features for key in feature.model_extra or ()}
    for key, id_ in islice(unknown.items(), 100):
        if close := _SYNONYMS.get(key) or "".join(difflib.get_close_matches(key[:50], known, n=1, cutoff=0.8)):
            yield f"Feature {id_!r} has the unknown field {key!r}, which has no effect. Did you mean {close!r}?"
