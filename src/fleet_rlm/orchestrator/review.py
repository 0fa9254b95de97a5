"""A change that a person must accept before it lands."""

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import Attempt, Question
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import encodable

ACCEPT = "accept"


def question(attempt: Attempt, position: int) -> Question:
    assert attempt.outcome
    objections = attempt.outcome.verdict.objections if attempt.outcome.verdict else ()
    lines = [attempt.outcome.reason, *(f"- {finding.message}" for finding in objections)]
    text = "\n".join([*lines, f"Answer `{ACCEPT}` to land it, or give the reason to reject it."])
    return Question(id=f"{position}.{attempt.number}", feature=attempt.feature, text=text)


def answer(store: Store, mission: str, text: str) -> None:
    current = store.mission(mission)
    if not current.questions:
        raise FleetError(f"Mission {mission} has no open question. `fleet-rlm status {mission}` shows its state.")
    text = encodable(text.strip())
    if not text:
        raise FleetError(f"The answer is empty. Give `{ACCEPT}`, or the reason to reject the change.")
    state = next(it for it in current.features if it.id == current.questions[0].feature)
    attempt = store.attempt(mission, state.id, state.attempts)
    assert attempt and attempt.outcome
    if text.lower().rstrip(".!") in (ACCEPT, "accepted"):
        outcome = attempt.outcome.but(result="accepted", reason="A person accepted the change.")
    else:
        outcome = attempt.outcome.but(result="failed", reason=f"A person rejected the change: {text}")
    store.checkpoint(attempt.but(outcome=outcome))
    store.set_feature(mission, state.but(status="pending", reason=outcome.reason))
    store.set_status(mission, "waiting", outcome.reason)
    store.append(mission, state.id, Note(text=outcome.reason))
