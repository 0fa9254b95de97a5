"""What happens when a milestone falls quiet: its handoffs go to a steward, and its commits to review."""

from collections.abc import Iterator, Sequence

from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.progress import AT_WORK, Track
from fleet_rlm.domain.review import Item, Mandate
from fleet_rlm.domain.store import Ledger
from fleet_rlm.orchestrator import follow_ups, schedule
from fleet_rlm.workspace.mirror import Mirror

AT_ONCE = 8
"""Features for one reviewer, tester or steward."""


def advance(ledger: Ledger, group: str, mirror: Mirror) -> None:
    """One move: acting on opinions, else deciding on handoffs, which may add work, else reviewing."""
    tracks = ledger.tracks(group)
    if any(it.attention == AT_WORK for it in tracks):
        return
    if ended := [it for it in tracks if it.mandate and not it.handled]:
        follow_ups.act(ledger, ended, mirror)
    elif untriaged := [it for it in tracks if it.loose_ends]:
        for batch in _batches(untriaged):
            for track in batch:
                ledger.put(track.but(triaged=track.state.attempts, raised=len(track.noticed)))
            items = tuple(item for it in batch for item in it.loose_ends)
            schedule.add_review(ledger, Mandate(role="steward", subjects=_ids(batch), items=items), batch[0].milestone)
    else:
        contract = {it.id: it for it in ledger.papers().contract}
        unclaimed = _unclaimed(ledger, contract)
        for batch in _batches([it for it in tracks if it.state.commit and not it.handled]):
            for track in batch:
                ledger.put(track.but(handled=True))
            items = tuple({it.id: it for it in (*_trials(ledger, batch, contract), *unclaimed)}.values())
            for mandate in (
                Mandate(role="reviewer", subjects=_ids(batch)),
                Mandate(role="tester", subjects=_ids(batch), items=items),
            ):
                schedule.add_review(ledger, mandate, batch[0].milestone)
            unclaimed = []


def call_off(ledger: Ledger) -> None:
    for track in ledger.tracks():
        if track.mandate and track.phase != "closed":
            closed = track.but(phase="closed", holder=None, question=None, handled=True)
            schedule.show(ledger, closed, "cancelled", "FLEET_RLM_REVIEW is off.")
        follow_ups.ask_a_person(ledger, track)


def _trials(ledger: Ledger, batch: Sequence[Track], contract: dict[str, Assertion]) -> Iterator[Item]:
    for spec in (ledger.spec(it.id) for it in batch):
        claimed = [contract[it] for it in spec.fulfills if it in contract]
        yield from (_item(it, spec.id) for it in claimed)
        steps = spec.verification_steps or (() if claimed else spec.expected_behavior or (spec.description,))
        yield from (Item(id=f"{spec.id}/{n}", feature=spec.id, text=it, kind="step") for n, it in enumerate(steps, 1))


def _unclaimed(ledger: Ledger, contract: dict[str, Assertion]) -> list[Item]:
    """The assertions that no feature fulfills are tried once, when all else is built."""
    tracks = ledger.tracks() if contract else []
    if any(not it.mandate and it.attention == AT_WORK for it in tracks):
        return []
    taken = {id_ for it in tracks for id_ in ledger.spec(it.id).fulfills}
    taken |= {item.id for it in tracks if it.mandate for item in it.mandate.items}
    return [_item(it, None) for it in contract.values() if it.id not in taken]


def _item(assertion: Assertion, feature: str | None) -> Item:
    return Item(id=assertion.id, feature=feature, text=f"{assertion.title}\n{assertion.body}".strip(), kind="assertion")


def _batches(tracks: list[Track]) -> list[list[Track]]:
    return [tracks[at : at + AT_ONCE] for at in range(0, len(tracks), AT_ONCE)]


def _ids(tracks: Sequence[Track]) -> tuple[str, ...]:
    return tuple(it.id for it in tracks)
