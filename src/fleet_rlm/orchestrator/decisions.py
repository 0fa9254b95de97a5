"""Stores what the user says during a mission, and finds what of it concerns a feature.

A decision is an event, so it is stored once, in order, and any machine can ask for those after the last that it read.
"""

from collections.abc import Collection

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Decided
from fleet_rlm.domain.mission import UserDecision
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable

MAX_TEXT = 20_000
MAX_MESSAGE_TEXT = 100_000
"""The most characters in all the messages of one mission, since later prompts hold them whole."""


def checked_text(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise FleetError(f"The text has {len(text):,} characters and the limit is {MAX_TEXT:,}. Shorten it.")
    return encodable(text.strip())


def record(tx: MissionTransaction, decision: UserDecision) -> None:
    if decision.kind == "message":
        said = sum(len(earlier.text) for earlier in [*stored(tx), decision] if earlier.kind == "message")
        if said > MAX_MESSAGE_TEXT:
            raise FleetError(
                f"The messages of one mission may have {MAX_MESSAGE_TEXT:,} characters in all, and this one would "
                f"make {said:,}. Put it into a feature's spec with `fleet-rlm amend`."
            )
    tx.update(decisions=tx.state.decisions + 1)
    tx.log(decision.features[0] if len(decision.features) == 1 else None, Decided(decision=decision))


def stored(tx: MissionTransaction, after: int = 0) -> list[UserDecision]:
    """Return the decisions that follow the first `after`, oldest first."""
    newer = tx.latest(tx.state.decisions - after, kinds=["decision"]) if tx.state.decisions > after else []
    return [event.data.decision for event in newer if isinstance(event.data, Decided)]


def concerning(tx: MissionTransaction, features: Collection[str], after: int = 0) -> list[UserDecision]:
    """Return the decisions that are for everyone or for one of these features, less the first `after` of all."""
    found: list[UserDecision] = []
    for decision in stored(tx, after):
        if decision.kind == "amendment":  # A feature that was skipped is wanted again.
            found = [old for old in found if old.kind != "skip" or old.features[0] not in decision.features]
        if decision.is_for_everyone or any(feature in features for feature in decision.features):
            found.append(decision)
    return found


def scope_of(tx: MissionTransaction, row: FeatureRow | None) -> frozenset[str]:
    """Return the features whose decisions hold for a row: itself, what it comes from, and what it reviews.

    All that has landed counts for a follow-up, and for the product as a whole. None stands for that, as in an `Item`.
    """
    review = row.review_spec if row else None
    rows = [row, *map(tx.row, review.subjects if review else ())] if row else []
    is_about_the_product = not row or (review and any(item.feature is None for item in review.items))
    if is_about_the_product or any(member.is_follow_up for member in rows):
        rows += [other for other in tx.due("closed") if other.state.commit]
    return frozenset(id_ for member in rows for id_ in (member.id, *member.sources))
