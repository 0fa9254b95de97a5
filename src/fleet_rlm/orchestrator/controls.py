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


def answer(tx: MissionTransaction, text: str, question_id: str | None) -> None:
    row, text = _row_with_question(tx, question_id), _checked_text(text)
    attempt = tx.attempt(row.id, row.state.attempts)
    assert attempt and attempt.outcome and row.question
    if not text:
        raise FleetError(f"The answer is empty. The question was: {row.question.text}")
    question, row = row.question, row.replace(question=None)
    tx.log(row.id, Note(text=f"A person answered: {text}"))
    if question.kind == "question":
        tx.checkpoint(attempt.replace(outcome=None, answers=attempt.answers | {question.text: text}))
    if question.kind != "review":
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
    _set_waiting(tx)


def retry(tx: MissionTransaction, feature: str, note: str) -> None:
    row, note = _editable_row(tx, feature), _checked_text(note)
    if row.review_spec and row.review_spec.role == "arbiter":
        raise ConflictError(f"{feature} has left its question to you. Answer that.")
    if row.state.status != "failed":
        raise ConflictError(f"{feature} is {row.state.status}, and only a failed feature can be retried.")
    _queue(tx, row.replace(failures=0, conflicts=0), note)
    schedule.reconsider_blocked(tx)
    _set_waiting(tx)


def skip(tx: MissionTransaction, feature: str) -> None:
    row = _editable_row(tx, feature)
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
    _cancel_feature(tx, row, "A person skipped it.")
    if not row.needs:
        schedule.unlock_dependants(tx, feature)
    schedule.reconsider_blocked(tx)
    _set_waiting(tx)


def cancel(tx: MissionTransaction) -> None:
    if tx.state.status == "cancelled":
        return
    if tx.state.status in FINISHED:
        raise ConflictError(f"Mission {tx.mission} has already {tx.state.status}, so nothing is left to cancel.")
    landing.cancel_move(Repository(tx.config.repo), tx)
    for row in tx.rows():
        if row.phase != "closed":
            _cancel_feature(tx, row, None)
    schedule.set_mission_status(tx, "cancelled")


def finish_cancellations(tx: MissionTransaction) -> None:
    """Do in the repository what a cancel or a skip from another machine could not."""
    if tx.state.status == "cancelled":
        landing.cancel_move(Repository(tx.config.repo), tx)
    for row in tx.rows():
        if row.state.status == "cancelled" and not row.state.unlanded and (ref := _save_unlanded(tx, row)):
            tx.put(row.replace(state=row.state.replace(unlanded=ref)))


def raise_limits(tx: MissionTransaction, limits: Limits) -> None:
    """Store new limits. A feature that failed on a limit which is now higher goes on where it stopped."""
    if limits == (old := tx.config.limits):
        return
    tx.config, reopened = tx.config.replace(limits=limits), False
    if limits.review_rounds > old.review_rounds or limits.max_added_features > old.max_added_features:
        for row in _failed_rows(tx):
            if row.opinion:
                schedule.set_status(tx, row.replace(handled=False), "completed")
                reopened = True
    for row in _failed_rows(tx):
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
        _set_waiting(tx)


def _failed_rows(tx: MissionTransaction) -> list[FeatureRow]:
    return [row for row in tx.due("closed") if row.state.status == "failed"]


def _row_with_question(tx: MissionTransaction, id_: str | None) -> FeatureRow:
    """Find an open question by its id, or else by its feature's."""
    rows = {row.question.id: row for row in tx.due("asking") if row.question}
    if not rows:
        mission = tx.mission
        raise ConflictError(f"Mission {mission} has no open question. `fleet-rlm status {mission}` shows its state.")
    named = [rows[id_]] if id_ in rows else [row for row in rows.values() if id_ in (None, row.id)]
    if len(named) != 1:
        listed = ", ".join(f"{question} ({row.id})" for question, row in list(rows.items())[:10])
        problem = f"{count(len(rows), 'question')} are open" if id_ is None else f"No question {id_!r} is open"
        raise FleetError(f"{problem}. Name one with --question: {listed}.")
    return named[0]


def _checked_text(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise FleetError(f"The text has {len(text):,} characters and the limit is {MAX_TEXT:,}. Shorten it.")
    return str(encodable(text.strip()))


def _editable_row(tx: MissionTransaction, feature: str) -> FeatureRow:
    if tx.state.status == "cancelled":
        raise ConflictError(f"Mission {tx.mission} was cancelled. Start a new one, with --ref fleet/{tx.mission}.")
    return tx.row(encodable(feature))


def _queue(tx: MissionTransaction, row: FeatureRow, guidance: str = "") -> None:
    row = row.replace(phase="queued", guidance=(*row.guidance, *filter(None, [guidance])))
    schedule.set_status(tx, row, "pending")


def _cancel_feature(tx: MissionTransaction, row: FeatureRow, reason: str | None) -> None:
    closed = row.replace(phase="closed", owner=None, question=None, withheld=None)
    schedule.set_status(tx, closed, "cancelled", reason, unlanded=_save_unlanded(tx, row) or row.state.unlanded)


def _save_unlanded(tx: MissionTransaction, row: FeatureRow) -> str | None:
    attempt = tx.attempt(row.id, row.state.attempts) if row.state.attempts and not row.review_spec else None
    return landing.save_unlanded(Repository(tx.config.repo), attempt, row.position) if attempt else None


def _set_waiting(tx: MissionTransaction) -> None:
    if not status.is_running(tx):
        reason = f"{count(left, 'question')} for you." if (left := len(tx.due("asking"))) else "It is ready to go on."
        schedule.set_mission_status(tx, "waiting", reason)
