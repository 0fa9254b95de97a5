"""Adds features to a stored mission, and rewords those that have not landed."""

import itertools
from collections.abc import Sequence

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import ROUND_SKILL, Feature, dependencies
from fleet_rlm.domain.mission import FeatureState, UserDecision
from fleet_rlm.domain.progress import FeatureRow, Links
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator import controls, decisions, schedule
from fleet_rlm.orchestrator.start import preflight
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Overlaid


def amend(tx: MissionTransaction, app: AppContext, plan: Plan, is_task: bool) -> None:
    """Apply a plan to the mission, or raise before anything is changed. The feature of a `--task` is always new."""
    controls.refuse_cancelled(tx)
    rows = {row.id: row for row in tx.rows()}
    known = {spec.id: spec.replace(depends_on=links.depends_on) for spec, links in tx.outline()}
    given = [plan.features[0].replace(id=_free_id(known))] if is_task else _with_dependencies(plan.features, known)
    changed = [spec for spec in given if spec.id not in known or _differs(spec, known[spec.id], rows)]
    changed += _with_changed_assertions(tx, plan, known, rows, changed)
    for spec in (spec for spec in changed if spec.id in known):
        _check_rewording(tx, spec, rows[spec.id])
    _check_needs(changed, rows)
    notes = _check(tx, app, plan, changed)
    whole = known | {spec.id: spec for spec in changed}
    dependencies([spec.replace(status=None, depends_on=spec.depends_on or ()) for spec in whole.values()])

    _take_attachments(tx, plan)
    for note in [*plan.warnings, *notes] if changed else ["The amendment adds no feature, and rewords none."]:
        tx.log(None, Note(text=encodable(note)))
    if changed:
        decisions.record(tx, UserDecision(kind="amendment", features=tuple(spec.id for spec in changed)))
        for spec in changed:
            if spec.id in known:
                _reword(tx, spec, rows[spec.id])
            else:
                _add(tx, spec)
        syncs = [row.id for row in rows.values() if row.sync and not schedule.is_over(row)]
        schedule.relink(tx, {spec.id: (*(spec.depends_on or ()), *syncs) for spec in changed if not spec.closed_as})
        controls.set_waiting(tx)


def _free_id(known: dict[str, Feature]) -> str:
    return next(id_ for number in itertools.count(1) if (id_ := f"follow-up-{number}") not in known)


def _with_dependencies(features: Sequence[Feature], known: dict[str, Feature]) -> list[Feature]:
    """Fill in each absent `dependsOn`: a known feature keeps its own, and a new one waits for the one before it."""
    dependencies([feature.replace(depends_on=()) for feature in features])  # It refuses an empty plan or a repeated id.
    filled: list[Feature] = []
    previous: tuple[str, ...] = ()
    for feature in features:
        default = known[feature.id].depends_on if feature.id in known else previous
        filled.append(feature if feature.depends_on is not None else feature.replace(depends_on=default))
        previous = previous if feature.closed_as else (feature.id,)
    return filled


def _differs(new: Feature, old: Feature, rows: dict[str, FeatureRow]) -> bool:
    """Tell whether a spec is reworded. A plan that was exported or sent before can be sent again whole."""
    if new.closed_as:
        return not schedule.is_over(rows[new.id])
    other_needs = set(new.depends_on or ()) ^ set(old.depends_on or ())
    if any(need not in rows or not (rows[need].sync or schedule.is_over(rows[need])) for need in other_needs):
        return True
    ignored = {"status", "depends_on"}
    return new.model_dump(exclude=ignored) != old.model_dump(exclude=ignored)


def _with_changed_assertions(
    tx: MissionTransaction, plan: Plan, known: dict[str, Feature], rows: dict[str, FeatureRow], changed: list[Feature]
) -> list[Feature]:
    """List the further features that are reworded, because an assertion that they fulfill is."""
    old = {assertion.id: assertion for assertion in tx.attachments().contract}
    reworded = {assertion.id for assertion in plan.contract if old.get(assertion.id, assertion) != assertion}
    others = known.keys() - {spec.id for spec in changed}
    affected = [spec for spec in known.values() if spec.id in others and reworded & set(spec.fulfills)]
    found = [spec.replace(status=None) for spec in affected if not schedule.is_over(rows[spec.id])]
    unclaimed = reworded - {id_ for spec in (*changed, *found) for id_ in spec.fulfills}
    for spec in affected:
        if rows[spec.id].state.commit and (ids := unclaimed & set(spec.fulfills)):
            raise ConflictError(
                f"{min(ids)} belongs to {spec.id}, which has landed, so nobody would build its new wording. "
                "Add a feature that has it in `fulfills`."
            )
    return found


def _check_rewording(tx: MissionTransaction, spec: Feature, row: FeatureRow) -> None:
    if row.review_spec or row.sync:
        raise ConflictError(f"{spec.id} is a {'sync' if row.sync else 'review'} of this mission. Choose another id.")
    if row.state.commit or spec.id in tx.state.landing:
        raise ConflictError(f"{spec.id} has landed, so it cannot be reworded. Ask for the change under a new id.")
    if row.replaced_by:
        raise ConflictError(f"{spec.id} was replanned as {', '.join(row.replaced_by)}. Reword those instead.")
    if spec.closed_as:
        raise FleetError(
            f"{spec.id} has the status {spec.status!r}, and an amendment removes nothing. "
            f"Use `fleet-rlm skip {tx.mission} {spec.id}`."
        )


def _check_needs(features: Sequence[Feature], rows: dict[str, FeatureRow]) -> None:
    """Refuse a dependency on a review, whose end would set nothing going."""
    for spec in features:
        if reviews := [need for need in spec.depends_on or () if need in rows and rows[need].review_spec]:
            raise FleetError(f"{spec.id} depends on {reviews[0]}, which is a review. Name only features in dependsOn.")


def _check(tx: MissionTransaction, app: AppContext, plan: Plan, features: Sequence[Feature]) -> list[str]:
    """Make the checks that a new mission's features get, and return notes for the user."""
    config, files = tx.config, tx.attachments().factory_files
    if other := [path for path, content in plan.factory_files.items() if files.get(path) != content]:
        raise FleetError(
            f"The amendment brings its own {other[0].removeprefix('.factory/')}, and a mission keeps the set-up that "
            "it began with. Give the features in a folder without that file, or start a new mission."
        )
    skills = {feature.skill_name or config.skill for feature in features if not feature.closed_as}
    if ROUND_SKILL in skills and config.portable:
        raise FleetError(f"Other machines share this mission, and cannot do a {ROUND_SKILL}. Start a new mission.")
    if ROUND_SKILL in skills and not config.has_rounds:
        tx.config = config.replace(has_rounds=True)
    repository = Repository.at(config.repo)
    return preflight.check_features(app, repository, Overlaid(repository.git, config.base, files), config, features)


def _take_attachments(tx: MissionTransaction, plan: Plan) -> None:
    """Add the plan's assertions to the contract, and keep its brief as a message, unless the mission has that text."""
    if plan.contract:
        attachments = tx.attachments()
        contract = {assertion.id: assertion for assertion in (*attachments.contract, *plan.contract)}
        tx.set_attachments(attachments.replace(contract=tuple(contract.values())))
    said = [tx.config.brief, *(decision.text for decision in decisions.stored(tx))]
    if not any(plan.brief.strip() in text for text in said):
        decisions.record(tx, UserDecision(kind="message", text=decisions.checked_text(plan.brief)))


def _add(tx: MissionTransaction, spec: Feature) -> None:
    phase = "closed" if spec.closed_as else "queued"
    state, milestone = FeatureState(id=spec.id), spec.milestone or ""
    row = FeatureRow(state=state, position=0, milestone=milestone, phase=phase, is_follow_up=True)
    schedule.set_status(tx, tx.add(spec, Links(), row), spec.closed_as or "pending")


def _reword(tx: MissionTransaction, spec: Feature, row: FeatureRow) -> None:
    tx.set_spec(spec)
    row = row.replace(milestone=spec.milestone or "", failures=0, conflicts=0, limit=None)
    controls.start_over(tx, row, "The user has reworded the feature.")
