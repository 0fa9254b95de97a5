"""What a person can do to a mission, whether or not a process is running it."""

from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import FINISHED, Limits
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.orchestrator import outcomes, schedule
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.workspace.repository import Repository

MAX_TEXT = 20_000
_UNCLEAR = ("y", "yes", "ok", "okay", "lgtm", "approve", "approved")


def answer(tx: MissionTransaction, text: str, which: str | None) -> None:
    row, text = _asking(tx, which), _checked(text)
    attempt = tx.attempt(row.id, row.state.attempts)
    assert attempt and attempt.outcome and row.question
    if not text:
        raise FleetError(f"The answer is empty. The question was: {row.question.text}")
    question, row = row.question, row.replace(question=None)
    tx.log(row.id, Note(text=f"A person answered: {text}"))
    if question.kind == "question":
        tx.checkpoint(attempt.replace(outcome=None, answers=attempt.answers | {question.text: text}))
        _queue(tx, row, notes.answered(question.text, text))
    elif question.kind == "decision":
        _queue(tx, row, notes.answered(question.text, text))
    else:
        if (word := text.lower().strip(".!`'\"")) in _UNCLEAR:
            raise FleetError(
                f"{text!r} would reject the change. Say `{outcomes.ACCEPT}`, or give the reason to reject it."
            )
        is_accepted = word in (outcomes.ACCEPT, "accepted")
        outcomes.decide(tx, row, "A person", None if is_accepted else text)
        if is_accepted:
            outcomes.accept_unrunnable(tx, attempt.outcome.verdict)
    _wake(tx)


def retry(tx: MissionTransaction, feature: str, note: str) -> None:
    row, note = _open(tx, feature), _checked(note)
    if row.review_spec and row.review_spec.role == "arbiter":
        raise ConflictError(f"{feature} has left its question to you. Answer that.")
    if row.state.status != "failed":
        raise ConflictError(f"{feature} is {row.state.status}, and only a failed feature can be retried.")
    _queue(tx, row.replace(failures=0, conflicts=0), note)
    schedule.reconsider_blocked(tx)
    _wake(tx)


def skip(tx: MissionTransaction, feature: str) -> None:
    row = _open(tx, feature)
    if row.review_spec and row.state.status == "completed":
        raise ConflictError(f"{feature} is done, so nothing is left to skip.")
    if row.state.status == "completed" or feature in tx.state.landing:
        raise ConflictError(f"{feature} has landed, so it cannot be skipped. `git revert` undoes its commit.")
    if row.state.status == "cancelled":
        return
    if row.state.status == "blocked":
        raise ConflictError(
            f"{feature} is blocked, and so would its dependants be: {row.state.reason} Retry or skip that."
        )
    _close(tx, row, "A person skipped it.")
    if not row.needs:
        schedule.unlock_dependants(tx, feature)
    schedule.reconsider_blocked(tx)
    _wake(tx)


def cancel(tx: MissionTransaction) -> None:
    if tx.state.status == "cancelled":
        return
    if tx.state.status in FINISHED:
        raise ConflictError(f"Mission {tx.mission} has already {tx.state.status}, so nothing is left to cancel.")
    landing.call_off(Repository(tx.config.repo), tx)
    for row in (it for it in tx.rows() if it.phase != "closed"):
        _close(tx, row, None)
    schedule.set_mission_status(tx, "cancelled")


def follow_up(tx: MissionTransaction) -> None:
    """What a cancel or a skip could not do in the repository, if it came from another machine."""
    if tx.state.status == "cancelled":
        landing.call_off(Repository(tx.config.repo), tx)
    for row in tx.rows():
        if row.state.status == "cancelled" and not row.state.unlanded and (ref := _keep(tx, row)):
            tx.put(row.replace(state=row.state.replace(unlanded=ref)))


def raise_limits(tx: MissionTransaction, limits: Limits) -> None:
    """A feature that failed on a limit which is now higher goes on where it stopped."""
    old, tx.config = tx.config.limits, tx.config.replace(limits=limits)
    reopened = False
    if limits.review_rounds > old.review_rounds or limits.max_added_features > old.max_added_features:
        for row in (it for it in tx.due("closed") if it.state.status == "failed" and it.opinion):
            reopened = bool(schedule.set_status(tx, row.replace(handled=False), "completed"))
    for row in (it for it in tx.due("closed") if it.state.status == "failed" and limits != old):
        attempt = tx.attempt(row.id, row.state.attempts)
        limit = attempt and attempt.outcome and attempt.outcome.limit
        if attempt and limit and getattr(limits, limit) > getattr(old, limit):
            tx.checkpoint(attempt.replace(outcome=None))
            row = row.replace(failures=row.failures - 1)
        elif not old.attempts < limits.attempts > row.failures:
            continue
        _queue(tx, row)
        reopened = True
    if reopened:
        schedule.reconsider_blocked(tx)
        _wake(tx)


def _asking(tx: MissionTransaction, which: str | None) -> FeatureRow:
    """By the question's id, or else its feature's."""
    rows = {it.question.id: it for it in tx.due("asking") if it.question}
    if not rows:
        mission = tx.mission
        raise ConflictError(f"Mission {mission} has no open question. `fleet-rlm status {mission}` shows its state.")
    named = [rows[which]] if which in rows else [it for it in rows.values() if which in (None, it.id)]
    if len(named) != 1:
        listed = ", ".join(f"{id_} ({it.id})" for id_, it in list(rows.items())[:10])
        problem = f"{count(len(rows), 'question')} are open" if which is None else f"No question {which!r} is open"
        raise FleetError(f"{problem}. Name one with --question: {listed}.")
    return named[0]


def _checked(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise FleetError(f"The text has {len(text):,} characters and the limit is {MAX_TEXT:,}. Shorten it.")
    return str(encodable(text.strip()))


def _open(tx: MissionTransaction, feature: str) -> FeatureRow:
    if tx.state.status == "cancelled":
        raise ConflictError(f"Mission {tx.mission} was cancelled. Start a new one, with --ref fleet/{tx.mission}.")
    return tx.row(encodable(feature))


def _queue(tx: MissionTransaction, row: FeatureRow, guidance: str = "") -> None:
    row = row.replace(phase="queued", guidance=(*row.guidance, *filter(None, [guidance])))
    schedule.set_status(tx, row, "pending")


def _close(tx: MissionTransaction, row: FeatureRow, reason: str | None) -> None:
    closed = row.replace(phase="closed", owner=None, question=None, withheld=None)
    schedule.set_status(tx, closed, "cancelled", reason, unlanded=_keep(tx, row) or row.state.unlanded)


def _keep(tx: MissionTransaction, row: FeatureRow) -> str | None:
    attempt = tx.attempt(row.id, row.state.attempts) if row.state.attempts and not row.review_spec else None
    return landing.save_unlanded(Repository(tx.config.repo), attempt, row.position) if attempt else None


def _wake(tx: MissionTransaction) -> None:
    if not status.is_running(tx):
        left = len(tx.due("asking"))
        schedule.set_mission_status(
            tx, "waiting", f"{count(left, 'question')} for you." if left else "It is ready to go on."
        )
