"""Acting on opinions: faults become fix features, decisions become features, and a ruling settles a verdict.

A new feature gets no more freedom than the one that it comes from, whatever a model proposed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import DEFAULT_SKILL, ROUND_SKILL, Feature
from fleet_rlm.domain.progress import Track
from fleet_rlm.domain.review import Decision, Item
from fleet_rlm.domain.store import Ledger
from fleet_rlm.domain.text import count
from fleet_rlm.orchestrator import rulings, schedule
from fleet_rlm.runtime.prompts import review as prompts
from fleet_rlm.verification.change import literally
from fleet_rlm.workspace.mirror import Mirror


class _Complaint(NamedTuple):
    review: str
    text: str
    item: Item | None = None


def room(ledger: Ledger) -> int:
    return max(0, ledger.order.limits.max_added_features - ledger.standing.added)


def act(ledger: Ledger, ended: Sequence[Track], mirror: Mirror) -> None:
    complaints: dict[str | None, list[_Complaint]] = defaultdict(list)
    for track in ended:
        assert track.mandate
        ledger.put(track.but(handled=True))
        if track.mandate.role == "arbiter":
            _rule(ledger, track)
        elif track.opinion and track.state.status == "completed":
            items = {it.id: it for it in track.mandate.items}
            for decision in track.opinion.decisions:
                _decide(ledger, track.id, decision, items[decision.item])
            for feature, complaint in _complaints(track, items):
                if (feature or "") not in track.fixes:
                    complaints[feature].append(complaint)
    for feature, found in complaints.items():
        _fix(ledger, feature, found, ended[0].milestone, mirror)


def ask_a_person(ledger: Ledger, track: Track) -> None:
    if question := track.withheld:
        schedule.show(ledger, track.but(question=question, withheld=None), "waiting", question.text.partition("\n")[0])


def _complaints(track: Track, items: dict[str, Item]) -> Iterator[tuple[str | None, _Complaint]]:
    assert track.opinion
    for fault in track.opinion.faults:
        yield fault.feature, _Complaint(track.id, prompts.fault(fault))
    for trial in (it for it in track.opinion.trials if it.result == "failed"):
        item = items[trial.item]
        yield item.feature, _Complaint(track.id, prompts.failed_trial(item, trial), item)


def _fix(ledger: Ledger, feature: str | None, found: list[_Complaint], milestone: str, mirror: Mirror) -> None:
    """One feature for all that the reviewer and the tester have against one."""
    source, reviews = None if feature is None else ledger.track(feature), dict.fromkeys(it.review for it in found)
    generation = source.generation if source else 0
    if generation >= ledger.order.limits.review_rounds or not room(ledger):
        limit = "max_added_features" if generation < ledger.order.limits.review_rounds else "review_rounds"
        reason = f"What it found in {feature or 'the product'} stays open. See --{limit.replace('_', '-')}."
        for review in reviews:
            schedule.show(ledger, ledger.track(review).but(limit=limit), "failed", reason)
        return
    old = ledger.spec(source.id) if source else Feature(id="contract", description="Meet the validation contract.")
    commit, items = source.state.commit if source else None, [it.item for it in found if it.item]
    own = mirror.git.names("diff", "-z", "--name-only", "--diff-filter=A", f"{commit}^", commit) if commit else []
    spec = Feature(
        id=f"fix-{old.id.removeprefix('fix-') if generation else old.id}"[:190],
        description=prompts.fix(old, [it.text for it in found]),
        skill_name=old.skill_name,
        milestone=milestone or None,
        expected_behavior=old.expected_behavior,
        verification_steps=old.verification_steps,
        fulfills=tuple(dict.fromkeys([*old.fulfills, *(it.id for it in items if it.kind == "assertion")])),
        may_change_tests=(*old.may_change_tests, *map(literally, own)),
        off_limits=old.off_limits,
        acceptance=old.acceptance,
    )
    added = _add(ledger, spec, (), generation + 1)
    for track in map(ledger.track, reviews):
        ledger.put(track.but(added=(*track.added, added), fixes=track.fixes | {feature or "": added}))


def _decide(ledger: Ledger, steward: str, decision: Decision, item: Item) -> None:
    assert item.feature
    source = ledger.track(item.feature)
    if decision.action == "build" and (added := _build(ledger, decision, item)):
        track = ledger.track(steward)
        ledger.put(track.but(added=(*track.added, *added), built=(*track.built, item.id)))
    elif (decision.action, item.kind, source.state.status) == ("dismiss", "failure", "failed") and source.generation:
        # A review was wrong. What the user asked for is never dropped like this.
        schedule.show(ledger, source.but(limit=None), "cancelled", f"{steward} dismissed it: {decision.reason}")
        schedule.unlock_dependants(ledger, source.id)
        schedule.reconsider_blocked(ledger)


def _build(ledger: Ledger, decision: Decision, item: Item) -> list[str]:
    assert item.feature
    source, old = ledger.track(item.feature), ledger.spec(item.feature)
    replans = item.kind == "failure"
    if replans and source.state.status != "failed":
        return []  # A person has dealt with it meanwhile.
    if len(decision.features) > room(ledger):
        wanted = count(len(decision.features), "more feature")
        ledger.log(source.id, Note(text=f"{item.id} stays open, since --max-added-features has no room for {wanted}."))
        return []
    added: list[str] = []
    for proposal in decision.features:
        kept = {"skill_name", "milestone", "off_limits", *["may_change_tests"] * replans}
        if replans and proposal is decision.features[-1]:  # Together they must do all that the old one had to.
            kept |= {"expected_behavior", "verification_steps", "fulfills", "acceptance", "kind"}
        spec = Feature(**proposal.model_dump(), **{name: getattr(old, name) for name in kept})
        added.append(_add(ledger, spec, added[-1:], source.generation))
    if replans:
        # It stays as a skipped link in the chain, so its dependants now wait for what replaces it.
        ledger.link(added[-1], ledger.links(added[-1]).but(dependants=(source.id,)))
        ledger.link(source.id, ledger.links(source.id).but(depends_on=(added[-1],)))
        replaced = source.but(needs=1, limit=None, replaced_by=tuple(added))
        schedule.show(ledger, replaced, "cancelled", f"Replanned as {', '.join(added)}: {decision.reason}")
        schedule.reconsider_blocked(ledger)
    return added


def _add(ledger: Ledger, spec: Feature, after: Sequence[str], generation: int) -> str:
    if (spec.skill_name or ledger.order.skill) == ROUND_SKILL:  # A round picks its own work, and could not do this.
        spec = spec.but(skill_name=DEFAULT_SKILL)
    ledger.update(added=ledger.standing.added + 1)
    return schedule.add(ledger, spec, after, generation=generation).id


def _rule(ledger: Ledger, arbiter: Track) -> None:
    assert arbiter.mandate
    subject, opinion = ledger.track(arbiter.mandate.subjects[0]), arbiter.opinion
    if arbiter.state.status == "failed":  # The question goes to a person, so the mission has not failed.
        schedule.show(ledger, ledger.track(arbiter.id).but(limit=None), "cancelled", arbiter.state.reason)
    if subject.withheld and opinion and opinion.ruling in ("accept", "reject"):
        rulings.decide(ledger, subject, arbiter.id, None if opinion.ruling == "accept" else opinion.summary)
    else:
        ask_a_person(ledger, subject)
