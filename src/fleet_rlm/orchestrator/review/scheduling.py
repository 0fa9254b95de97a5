"""Adds reviews once nothing in a milestone is at work: a steward for its handoffs, and others for its commits."""

from collections.abc import Iterator, Sequence

from fleet_rlm.domain.feature import Assertion
from fleet_rlm.domain.progress import AT_WORK, FeatureRow
from fleet_rlm.domain.review import Item, ReviewSpec
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.review import follow_ups
from fleet_rlm.workspace.mirror import Mirror

BATCH_SIZE = 8
"""The most features for one reviewer, tester or steward."""


def advance(tx: MissionTransaction, group: str, mirror: Mirror) -> None:
    """Do the first that is due: act on ended reviews, triage what handoffs left open, or review landed commits."""
    rows = tx.rows(group)
    if any(row.attention == AT_WORK for row in rows):
        return
    if ended := [row for row in rows if row.review_spec and not row.handled]:
        follow_ups.act(tx, ended, mirror)
    elif untriaged := [row for row in rows if row.untriaged_items]:
        for batch in _batches(untriaged):
            for row in batch:
                tx.put(row.replace(triaged=row.state.attempts, raised=len(row.noticed)))
            items = tuple(item for row in batch for item in row.untriaged_items)
            schedule.add_review(tx, ReviewSpec(role="steward", subjects=_ids(batch), items=items), batch[0].milestone)
    else:
        contract = {assertion.id: assertion for assertion in tx.attachments().contract}
        unclaimed = _unclaimed(tx, contract)
        for batch in _batches([row for row in rows if row.state.commit and not row.handled]):
            for row in batch:
                tx.put(row.replace(handled=True))
            items = tuple({item.id: item for item in (*_test_items(tx, batch, contract), *unclaimed)}.values())
            subjects, milestone = _ids(batch), batch[0].milestone
            schedule.add_review(tx, ReviewSpec(role="reviewer", subjects=subjects), milestone)
            schedule.add_review(tx, ReviewSpec(role="tester", subjects=subjects, items=items), milestone)
            unclaimed = []


def cancel_reviews(tx: MissionTransaction) -> None:
    for row in tx.rows():
        if row.review_spec and row.phase != "closed":
            closed = row.replace(phase="closed", owner=None, question=None, handled=True)
            schedule.set_status(tx, closed, "cancelled", "FLEET_RLM_REVIEW is off.")
        follow_ups.ask_a_person(tx, row)


def _test_items(tx: MissionTransaction, batch: Sequence[FeatureRow], contract: dict[str, Assertion]) -> Iterator[Item]:
    for spec in (tx.spec(row.id) for row in batch):
        claimed = [contract[id_] for id_ in spec.fulfills if id_ in contract]
        yield from (_item(assertion, spec.id) for assertion in claimed)
        steps = spec.verification_steps or (() if claimed else spec.expected_behavior or (spec.description,))
        for number, step in enumerate(steps, 1):
            yield Item(id=f"{spec.id}/{number}", feature=spec.id, text=step, kind="step")


def _unclaimed(tx: MissionTransaction, contract: dict[str, Assertion]) -> list[Item]:
    """List the assertions that no feature fulfills. They are tried once, when all else is built."""
    rows = tx.rows() if contract else []
    if any(not row.review_spec and row.attention == AT_WORK for row in rows):
        return []
    taken = {id_ for row in rows for id_ in tx.spec(row.id).fulfills}
    taken |= {item.id for row in rows if row.review_spec for item in row.review_spec.items}
    return [_item(assertion, None) for assertion in contract.values() if assertion.id not in taken]


def _item(assertion: Assertion, feature: str | None) -> Item:
    return Item(id=assertion.id, feature=feature, text=f"{assertion.title}\n{assertion.body}".strip(), kind="assertion")


def _batches(rows: list[FeatureRow]) -> list[list[FeatureRow]]:
    return [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]


def _ids(rows: Sequence[FeatureRow]) -> tuple[str, ...]:
    return tuple(row.id for row in rows)
