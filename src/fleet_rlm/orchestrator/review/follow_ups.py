"""Acts on ended reviews: faults become fix features, decisions become features, and a ruling settles a verdict.

A new feature gets no more freedom than the one that it comes from, whatever a model proposed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import DEFAULT_SKILL, ROUND_SKILL, Feature
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.review import Decision, Item
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count, flag
from fleet_rlm.orchestrator import decisions, outcomes, schedule
from fleet_rlm.orchestrator.review.fix_kind import kind_of_fix
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.prompts import review as prompts
from fleet_rlm.verification.patterns import literal_pattern
from fleet_rlm.workspace.mirror import Mirror


class _ReportedDefect(NamedTuple):
    review: str
    text: str
    item: Item | None = None
    evidence: str = ""


def additions_left(tx: MissionTransaction) -> int:
    """Count the features that reviews may still add."""
    return max(0, tx.config.limits.max_added_features - tx.state.added)


def act(tx: MissionTransaction, ended: Sequence[FeatureRow], mirror: Mirror) -> None:
    defects: dict[str | None, list[_ReportedDefect]] = defaultdict(list)
    for row in ended:
        assert row.review_spec
        tx.put(row.replace(handled=True))
        if row.review_spec.role == "arbiter":
            _apply_ruling(tx, row)
        elif row.opinion and row.state.status == "completed":
            items = {item.id: item for item in row.review_spec.items}
            for decision in row.opinion.decisions:
                _apply_decision(tx, row.id, decision, items[decision.item])
            for feature, defect in _defects(row, items):
                if (feature or "") not in row.fixes:
                    defects[feature].append(defect)
    for feature, found in defects.items():
        _add_fix(tx, feature, found, ended[0].milestone, mirror)


def ask_a_person(tx: MissionTransaction, row: FeatureRow) -> None:
    if question := row.withheld:
        reason = question.text.partition("\n")[0]
        schedule.set_status(tx, row.replace(question=question, withheld=None), "waiting", reason)


def _defects(row: FeatureRow, items: dict[str, Item]) -> Iterator[tuple[str | None, _ReportedDefect]]:
    assert row.opinion
    for fault in row.opinion.faults:
        yield fault.feature, _ReportedDefect(row.id, prompts.fault(fault), evidence=fault.evidence)
    for trial in (trial for trial in row.opinion.trials if trial.result == "failed"):
        item = items[trial.item]
        yield item.feature, _ReportedDefect(row.id, prompts.failed_trial(item, trial), item)


def _add_fix(
    tx: MissionTransaction, feature: str | None, found: list[_ReportedDefect], milestone: str, mirror: Mirror
) -> None:
    """Add one fix for all that the reviewer and the tester found in a feature, or in the product if that is None."""
    source, reviews = None if feature is None else tx.row(feature), dict.fromkeys(defect.review for defect in found)
    generation = source.generation if source else 0
    if generation >= tx.config.limits.review_rounds or not additions_left(tx):
        limit = "max_added_features" if generation < tx.config.limits.review_rounds else "review_rounds"
        reason = f"What it found in {feature or 'the product'} stays open. See {flag(limit)}."
        for review in reviews:
            schedule.set_status(tx, tx.row(review).replace(limit=limit), "failed", reason)
        return
    old = tx.spec(source.id) if source else Feature(id="contract", description="Meet the validation contract.")
    commit, items = source.state.commit if source else None, [defect.item for defect in found if defect.item]
    created = mirror.git.names("diff", "-z", "--name-only", "--diff-filter=A", f"{commit}^", commit) if commit else []
    changed = mirror.git.names("diff", "-z", "--name-only", f"{commit}^", commit) if commit else []
    files, evidence = mirror.tree(tx.state.tip).entries, [defect.evidence for defect in found]
    spec = Feature(
        id=f"fix-{old.id.removeprefix('fix-') if generation else old.id}"[:190],
        description=prompts.fix(old, [defect.text for defect in found]),
        skill_name=old.skill_name,
        agent=old.agent,
        kind=kind_of_fix(old, old.skill_name or tx.config.skill, changed, evidence, files),
        milestone=milestone or None,
        expected_behavior=old.expected_behavior,
        verification_steps=old.verification_steps,
        fulfills=tuple(dict.fromkeys([*old.fulfills, *(item.id for item in items if item.kind == "assertion")])),
        may_change_tests=(*old.may_change_tests, *map(literal_pattern, created)),
        off_limits=old.off_limits,
        acceptance=old.acceptance,
    )
    added = _add(tx, spec, (), generation + 1, source)
    for row in map(tx.row, reviews):
        tx.put(row.replace(added=(*row.added, added), fixes=row.fixes | {feature or "": added}))


def _apply_decision(tx: MissionTransaction, steward: str, decision: Decision, item: Item) -> None:
    assert item.feature
    source = tx.row(item.feature)
    if item.kind == "failure" and (source.state.status != "failed" or source.state.attempts != source.triaged):
        return  # A person has skipped, retried or reworded it meanwhile. A later failure goes to another steward.
    if decision.action == "build" and (added := _add_proposals(tx, decision, item)):
        row = tx.row(steward)
        tx.put(row.replace(added=(*row.added, *added), built=(*row.built, item.id)))
    elif (decision.action, item.kind) == ("dismiss", "failure") and source.generation:
        # A review was wrong. What the user asked for is never dropped like this.
        schedule.set_status(tx, source.replace(limit=None), "cancelled", f"{steward} dismissed it: {decision.reason}")
        schedule.unlock_dependants(tx, source.id)
        schedule.reconsider_blocked(tx)


def _add_proposals(tx: MissionTransaction, decision: Decision, item: Item) -> list[str]:
    assert item.feature
    source, old = tx.row(item.feature), tx.spec(item.feature)
    replans = item.kind == "failure"
    if len(decision.features) > additions_left(tx):
        wanted = count(len(decision.features), "more feature")
        tx.log(source.id, Note(text=f"{item.id} stays open, since --max-added-features has no room for {wanted}."))
        return []
    added: list[str] = []
    for proposal in decision.features:
        kept = {"skill_name", "agent", "milestone", "off_limits", *(["may_change_tests"] if replans else [])}
        if replans and proposal is decision.features[-1]:  # Together they must do all that the old one had to.
            kept |= {"expected_behavior", "verification_steps", "fulfills", "acceptance"}
            kept |= {"kind"} if old.kind else set()
        spec = Feature(
            id=proposal.id, description=proposal.description, kind="feature" if proposal.needs_test else None
        )
        spec = spec.replace(**{name: getattr(old, name) for name in kept})
        added.append(_add(tx, spec, added[-1:], source.generation, source))
    if replans:
        # It stays as a skipped link in the chain, so its dependants now wait for what replaces it.
        tx.link(added[-1], tx.links(added[-1]).replace(dependants=(source.id,)))
        tx.link(source.id, tx.links(source.id).replace(depends_on=(added[-1],)))
        replaced = source.replace(needs=1, limit=None, replaced_by=tuple(added))
        schedule.set_status(tx, replaced, "cancelled", f"Replanned as {', '.join(added)}: {decision.reason}")
        schedule.reconsider_blocked(tx)
    return added


def _add(
    tx: MissionTransaction, spec: Feature, after: Sequence[str], generation: int, source: FeatureRow | None
) -> str:
    if (spec.skill_name or tx.config.skill) == ROUND_SKILL:  # A round picks its own work, and could not do this.
        spec = spec.replace(skill_name=DEFAULT_SKILL)
    tx.update(added=tx.state.added + 1)
    sources = sorted(decisions.scope_of(tx, source))
    return schedule.add(tx, spec, after, generation=generation, sources=sources).id


def _apply_ruling(tx: MissionTransaction, arbiter: FeatureRow) -> None:
    assert arbiter.review_spec
    subject, opinion = tx.row(arbiter.review_spec.subjects[0]), arbiter.opinion
    if arbiter.state.status == "failed":  # The question goes to a person, so the mission has not failed.
        schedule.set_status(tx, tx.row(arbiter.id).replace(limit=None), "cancelled", arbiter.state.reason)
    if subject.withheld and opinion and opinion.ruling in ("accept", "reject"):
        objections = [notes.rejected(opinion.summary)] if opinion.ruling == "reject" else []
        subject = subject.replace(guidance=(*subject.guidance, *objections))
        outcomes.decide(tx, subject, arbiter.id, accept=opinion.ruling == "accept")
    else:
        ask_a_person(tx, subject)
