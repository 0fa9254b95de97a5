"""What happens when a milestone falls quiet: its handoffs go to a steward, and its commits to review."""

from collections.abc import Iterator, Sequence

from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.progress import AT_WORK, FeatureRow
from fleet_rlm.domain.review import Item, ReviewSpec
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.review import follow_ups
from fleet_rlm.workspace.mirror import Mirror

AT_ONCE = 8
"""Features for one reviewer, tester or steward."""


def advance(tx: MissionTransaction, group: str, mirror: Mirror) -> None:
    """One move: acting on opinions, else deciding on handoffs, which may add work, else reviewing."""
    rows = tx.rows(group)
    if any(it.attention == AT_WORK for it in rows):
        return
    if ended := [it for it in rows if it.review_spec and not it.handled]:
        follow_ups.act(tx, ended, mirror)
    elif untriaged := [it for it in rows if it.loose_ends]:
        for batch in _batches(untriaged):
            for row in batch:
                tx.put(row.replace(triaged=row.state.attempts, raised=len(row.noticed)))
            items = tuple(item for it in batch for item in it.loose_ends)
            schedule.add_review(tx, ReviewSpec(role="steward", subjects=_ids(batch), items=items), batch[0].milestone)
    else:
        contract = {it.id: it for it in tx.attachments().contract}
        unclaimed = _unclaimed(tx, contract)
        for batch in _batches([it for it in rows if it.state.commit and not it.handled]):
            for row in batch:
                tx.put(row.replace(handled=True))
            items = tuple({it.id: it for it in (*_trials(tx, batch, contract), *unclaimed)}.values())
            for review_spec in (
                ReviewSpec(role="reviewer", subjects=_ids(batch)),
                ReviewSpec(role="tester", subjects=_ids(batch), items=items),
            ):
                schedule.add_review(tx, review_spec, batch[0].milestone)
            unclaimed = []


def call_off(tx: MissionTransaction) -> None:
    for row in tx.rows():
        if row.review_spec and row.phase != "closed":
            closed = row.replace(phase="closed", owner=None, question=None, handled=True)
            schedule.set_status(tx, closed, "cancelled", "FLEET_RLM_REVIEW is off.")
        follow_ups.ask_a_person(tx, row)


def _trials(tx: MissionTransaction, batch: Sequence[FeatureRow], contract: dict[str, Assertion]) -> Iterator[Item]:
    for spec in (tx.spec(it.id) for it in batch):
        claimed = [contract[it] for it in spec.fulfills if it in contract]
        yield from (_item(it, spec.id) for it in claimed)
        steps = spec.verification_steps or (() if claimed else spec.expected_behavior or (spec.description,))
        yield from (Item(id=f"{spec.id}/{n}", feature=spec.id, text=it, kind="step") for n, it in enumerate(steps, 1))


def _unclaimed(tx: MissionTransaction, contract: dict[str, Assertion]) -> list[Item]:
    """The assertions that no feature fulfills are tried once, when all else is built."""
    rows = tx.rows() if contract else []
    if any(not it.review_spec and it.attention == AT_WORK for it in rows):
        return []
    taken = {id_ for it in rows for id_ in tx.spec(it.id).fulfills}
    taken |= {item.id for it in rows if it.review_spec for item in it.review_spec.items}
    return [_item(it, None) for it in contract.values() if it.id not in taken]


def _item(assertion: Assertion, feature: str | None) -> Item:
    return Item(id=assertion.id, feature=feature, text=f"{assertion.title}\n{assertion.body}".strip(), kind="assertion")


def _batches(rows: list[FeatureRow]) -> list[list[FeatureRow]]:
    return [rows[at : at + AT_ONCE] for at in range(0, len(rows), AT_ONCE)]


def _ids(rows: Sequence[FeatureRow]) -> tuple[str, ...]:
    return tuple(it.id for it in rows)
