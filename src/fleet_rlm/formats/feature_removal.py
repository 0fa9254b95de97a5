"""Takes a feature out of a plan together with its assertions and its part of the brief.

An assertion that stayed behind would fail its test, and a fix would then build what the user had removed.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature, dependencies
from fleet_rlm.formats.model import Plan
from fleet_rlm.formats.outline import Line, fenced, read_lines

Claims = Mapping[str, Sequence[str]]
"""The ids of the assertions that each feature fulfills."""

_OUT_OF_SCOPE = (
    "The user removed these features from the plan: {ids}. Whatever the text above says, what only they would have "
    "built is out of scope. Do not build it, and do not report it as missing."
)
_EARLIER_NOTE = re.compile(re.escape(_OUT_OF_SCOPE).replace(re.escape("{ids}"), "(.+)") + r"\n*")
_NAME = re.compile(r"(?:\| ?)?(?:(?i:feature):? )?(?:`(?P<quoted>[^`]+)`|(?P<bare>.+?))(?: ?[:|(]| [\u2013\u2014-] |$)")


def claims_of(features: Sequence[Feature]) -> Claims:
    return {feature.id: feature.fulfills for feature in features if feature.closed_as != "cancelled"}


def without_features(plan: Plan, ids: Collection[str]) -> Plan:
    """Removes features from a plan. Those that waited for one now wait for what it waited for."""
    if unknown := set(ids) - {feature.id for feature in plan.features}:
        raise FleetError(f"The plan has no feature {min(unknown)!r}. Name one of its ids.")
    graph = dependencies(plan.features)

    def needs(feature: Feature) -> tuple[str, ...]:
        found: dict[str, None] = {}
        waiting = list(graph.get(feature.id, ()) if feature.depends_on is None else feature.depends_on)
        while waiting:
            if (id_ := waiting.pop(0)) not in found:
                found[id_] = None
                waiting += graph.get(id_, ()) if id_ in ids else ()
        return tuple(id_ for id_ in found if id_ not in ids)

    def relinked(feature: Feature) -> Feature:
        waits_for_one = any(id_ in ids for id_ in feature.depends_on or graph.get(feature.id, ()))
        return feature.replace(depends_on=needs(feature)) if waits_for_one else feature

    if not (kept := tuple(relinked(feature) for feature in plan.features if feature.id not in ids)):
        raise FleetError("That would leave the plan with no features. Keep one, or discard the plan.")
    return without_leftovers(replace(plan, features=kept), claims_of(plan.features))


def without_leftovers(plan: Plan, planned: Claims) -> Plan:
    """Removes what belongs to features that are cancelled, or that were `planned` and are gone, and warns of it.

    A feature whose assertions have all passed to others was renamed or merged, so its part of the brief stays.
    """
    kept = claims_of(plan.features)
    claimed = {id_ for ids in kept.values() for id_ in ids}
    cancelled = {feature.id: feature.fulfills for feature in plan.features if feature.id not in kept}
    gone = {id_: {*planned.get(id_, ()), *cancelled.get(id_, ())} for id_ in (*planned, *cancelled) if id_ not in kept}
    removed = {id_: ids - claimed for id_, ids in gone.items() if not ids or ids - claimed}
    brief, with_part = _cut(plan.brief, removed)
    known, warnings = {assertion.id for assertion in plan.contract}, []
    for id_, assertions in removed.items():
        if parts := [*sorted(assertions & known), *(["its part of mission.md"] if id_ in with_part else [])]:
            warnings.append(f"Feature {id_!r} was removed from the plan, so this is left out too: {', '.join(parts)}.")
    named = [id_ for id_ in removed if id_ in planned or id_ in with_part or removed[id_] & known]
    if named and plan.brief.strip():
        earlier = [id_ for ids in _EARLIER_NOTE.findall(brief) for id_ in re.findall(r"`[^`]+`", ids)]
        note = _OUT_OF_SCOPE.format(ids=", ".join(dict.fromkeys([*earlier, *(f"`{id_}`" for id_ in named)])))
        brief = _EARLIER_NOTE.sub("", brief)
        brief = f"{brief.rstrip()}\n\n{note}\n".lstrip()
    orphans = set().union(*removed.values())
    contract = tuple(assertion for assertion in plan.contract if assertion.id not in orphans)
    return replace(plan, brief=brief, contract=contract, warnings=(*plan.warnings, *warnings))


def with_a_section(brief: str, ids: Collection[str]) -> list[str]:
    """Lists those of the features that have a heading of their own in the brief."""
    lines = read_lines(brief, "mission.md")
    code = fenced(lines)
    return [id_ for line in lines if line.level and line.number not in code and (id_ := _owner(line)) in ids]


def _cut(brief: str, ids: Collection[str]) -> tuple[str, set[str]]:
    """Returns the brief without the sections, list items and table rows that these ids head, and the ids it found."""
    lines = read_lines(brief, "mission.md") if ids else []
    code, kept, found = fenced(lines), [], set()
    head: Line | None = None
    for line in lines:
        if head and _ends(head, line, is_code=line.number in code):
            head = None
        if not head and line.number not in code and (id_ := _owner(line)) in ids:
            head = line
            found.add(id_)
        if not head:
            kept.append(line.text)
    return "\n".join(kept) if found else brief, found


def _owner(line: Line) -> str:
    """Returns the name with which a heading below the title, a list item or a table row begins."""
    match = _NAME.match(line.label[:300]) if line.level > 1 or line.bullet or line.label.startswith("|") else None
    return (match["quoted"] or match["bare"]) if match else ""


def _ends(head: Line, line: Line, *, is_code: bool) -> bool:
    if head.level:
        return 0 < line.level <= head.level and not is_code
    return not head.bullet or (bool(line.text.strip()) and line.indent <= head.indent)
