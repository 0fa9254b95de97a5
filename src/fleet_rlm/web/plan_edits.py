"""The changes that the forms of a plan's page make. Each returns a new plan, or refuses with the cause."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.feature import Assertion, Feature
from fleet_rlm.formats.contracts import CONTRACT, contract_text, parse_contract
from fleet_rlm.formats.model import Plan
from fleet_rlm.web.feature_form import FeatureForm


def digest(part: Feature | Assertion | str) -> str:
    """Hash one part of a plan, so that its form notices a change to it, and to nothing else."""
    text = part if isinstance(part, str) else part.model_dump_json(exclude={"status"})
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def with_brief(plan: Plan, brief: str, seen: str) -> Plan:
    _check_unchanged(plan.brief, seen)
    return replace(plan, brief=brief)


def with_feature(plan: Plan, form: FeatureForm, seen: str | None) -> Plan:
    """Reword the feature with the form's id, or without `seen` add it."""
    if seen is None:
        return replace(plan, features=(*plan.features, form.applied_to(None)))
    old = next((feature for feature in plan.features if feature.id == form.id), None)
    _check_unchanged(old, seen)
    features = tuple(form.applied_to(old) if feature is old else feature for feature in plan.features)
    return replace(plan, features=features)


def with_assertion(plan: Plan, id: str, changes: dict[str, str], seen: str | None, feature: str | None) -> Plan:
    """Reword an assertion, or without `seen` add it. `feature` is then the one that fulfills it."""
    old = next((assertion for assertion in plan.contract if assertion.id == id), None)
    if seen is not None:
        _check_unchanged(old, seen)
    elif old:
        raise ConflictError(f"The plan already has the assertion {id}. Give this one another id.")
    new = (old or Assertion(id=id, title="")).replace(**changes)
    contract = tuple(new if other is old else other for other in plan.contract) if old else (*plan.contract, new)
    read_back = parse_contract(contract_text(contract), CONTRACT)
    if [assertion.id for assertion in read_back] != [assertion.id for assertion in contract]:
        raise FleetError(f"{id!r} cannot be the id of an assertion in this plan. Write it like VAL-AREA-001.")
    if feature and feature not in {spec.id for spec in plan.features}:
        raise FleetError(f"The plan has no feature {feature!r}. Name one of its ids.")
    features = (spec.replace(fulfills=(*spec.fulfills, id)) if spec.id == feature else spec for spec in plan.features)
    return replace(plan, contract=contract, features=tuple(features))


def without_assertion(plan: Plan, id: str) -> Plan:
    features = (spec.replace(fulfills=[other for other in spec.fulfills if other != id]) for spec in plan.features)
    contract = tuple(assertion for assertion in plan.contract if assertion.id != id)
    return replace(plan, contract=contract, features=tuple(features))


def remaining_problems(problems: Sequence[str], plan: Plan) -> tuple[str, ...]:
    """Return the problems that still hold after an edit: those of acceptance commands that the plan still has.

    Reading the plan finds any others again, if they are still there.
    """
    commands = tuple(f"{feature.id}: `{command}`" for feature in plan.features for command in feature.acceptance)
    return tuple(problem for problem in problems if problem.startswith(commands))


def _check_unchanged(part: Feature | Assertion | str | None, seen: str) -> None:
    if part is None or digest(part) != seen:
        raise ConflictError("That has changed since this page showed it. Copy any edit of yours, and reload.")
