"""Finds what is wrong with a plan that the planner has submitted."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature, dependencies
from fleet_rlm.domain.plan import Draft
from fleet_rlm.formats import feature_removal
from fleet_rlm.formats.model import Plan
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification.patterns import matcher
from fleet_rlm.verification.runs import Runs, Side

_ACCEPTANCE_SECONDS = 120


def form_problems(draft: Draft, given: Plan, skills: Skills) -> Iterator[str]:
    """Check a submitted plan. `given` is the one that it revises, or has no features."""
    features, contract = draft.features, draft.contract
    try:
        dependencies(features)
        for feature in (feature for feature in features if not feature.closed_as):
            matcher(feature.may_change_tests)
            skills.get(feature.skill_name or "")
    except FleetError as error:
        yield str(error)
    ids = Counter(assertion.id for assertion in contract)
    claims = Counter(id_ for claimed in feature_removal.claims_of(features).values() for id_ in set(claimed))
    earlier = {assertion.id for assertion in given.contract}
    if not contract:
        yield "The contract has no assertion."
    for id_ in ids:
        if ids[id_] > 1 or not (id_ in earlier or re.fullmatch(r"VAL(-[A-Z0-9]+)+-\d+", id_)):
            yield f"{id_}: an assertion needs an id of its own, like VAL-AREA-001."
        if claims[id_] != 1:
            yield f"{id_} is in the fulfills of {claims[id_]} features, and must be in exactly one."
    yield from (f"{id_} is in a fulfills, and not in the contract." for id_ in claims if id_ not in ids)
    gone = {feature.id for feature in given.features} - {feature.id for feature in features}
    for id_ in feature_removal.with_a_section(draft.mission, gone):
        yield f"{id_} is no longer a feature, and the mission's text still has a section for it."


def acceptance_problems(features: Sequence[Feature], runs: Runs, base: Side) -> Iterator[str]:
    """Find the acceptance commands that prove nothing, as they pass before the work, or that could never pass."""
    for feature in (feature for feature in features if not feature.closed_as):
        parsed = {command: f"bash -nc {shlex.quote(command)}" for command in feature.acceptance}
        results = runs.commands(base, [*parsed.values(), *parsed], _ACCEPTANCE_SECONDS)
        for command, check in parsed.items():
            if not results[check].ok:
                yield f"{feature.id}: `{command}` is no shell command: {results[check].output.strip()[:300]}"
            elif results[command].ok:
                yield f"{feature.id}: `{command}` passes before the work, and must fail."
            elif results[command].killed_for:
                yield f"{feature.id}: `{command}` does not end by itself within {_ACCEPTANCE_SECONDS} s."
