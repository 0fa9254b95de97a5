"""What a person can do to a mission, whether or not a process is running it."""

from collections.abc import Callable

from fleet_rlm.domain.attempt import Outcome
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import ROUND_SKILL
from fleet_rlm.domain.mission import FINISHED, SKIPPED, Limits, UserDecision
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.orchestrator import decisions, outcomes, schedule
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.views import status
from fleet_rlm.workspace.repository import Repository

Control = Callable[[MissionTransaction], None]
_UNCLEAR = ("y", "yes", "ok", "okay", "lgtm", "approve", "approved")


def answer(tx: MissionTransaction, text: str, question_id: str | None, accept: bool | None = None) -> None:
    """Answer a question. For a review, `accept` decides if it is given, and otherwise the text does."""
    row, text = _row_with_question(tx, question_id), decisions.checked_text(text)
    attempt = tx.attempt(row.id, row.state.attempts)
    assert attempt and attempt.outcome and row.question
    question, row = row.question, row.replace(question=None)
    if accept is not None and question.kind != "review":
        raise FleetError(f"Question {question.id} is no review, so there is nothing to accept. Answer it in words.")
    if not text and not accept:
        raise FleetError(f"The answer is empty. The question was: {question.text}")
    if question.kind == "review":
        _settle_review(tx, row, text, accept)
    else:
        decisions.record(tx, UserDecision(kind="answer", features=(row.id,), text=text, question=question.text))
        if question.kind == "question":
            tx.checkpoint(attempt.replace(outcome=None, answers=attempt.answers | {question.text: text}))
        _queue(tx, row)
    set_waiting(tx)


def _settle_review(tx: MissionTransaction, row: FeatureRow, text: str, accept: bool | None) -> None:
    if accept is None:
        if (word := text.lower().strip(".!`'\"")) in _UNCLEAR:
            raise FleetError(
                f"{text!r} would reject the change. Say `{outcomes.ACCEPT}`, or give the reason to reject it."
            )
        accept = word in (outcomes.ACCEPT, "accepted")
        text = "" if accept else text
    decisions.record(tx, UserDecision(kind="acceptance" if accept else "rejection", features=(row.id,), text=text))
    outcomes.decide(tx, row, "A person", accept=accept)
    if accept:
        outcomes.accept_unrunnable(tx, row.state.verdict)


def steer(tx: MissionTransaction, text: str, feature: str | None) -> None:
    """Store a message for one feature's workers, or for all. Each reads it at its next step."""
    refuse_cancelled(tx)
    if not (text := decisions.checked_text(text)):
        raise FleetError("The message is empty. Say what the workers should know.")
    row = None if feature is None else tx.row(encodable(feature))
    if row and (schedule.is_over(row) or row.id in tx.state.landing):
        raise ConflictError(
            f"{row.id} {'was skipped' if row.state.status == 'cancelled' else 'is done'}, so nobody would read that. "
            f"Ask for a change with `fleet-rlm amend {tx.mission} --task TEXT`."
        )
    if row and (tx.spec(row.id).skill_name or tx.config.skill) == ROUND_SKILL and not (row.review_spec or row.sync):
        raise ConflictError(f"{row.id} is a refactoring round, which chooses its own work and reads no messages.")
    decisions.record(tx, UserDecision(kind="message", features=(row.id,) if row else (), text=text))
    if row:
        return_for_a_message(tx, row)
    if tx.state.status in FINISHED:
        tx.log(None, Note(text="The mission has ended, so only the workers of a retry or an amendment will read that."))


def return_for_a_message(tx: MissionTransaction, row: FeatureRow) -> None:
    """Send a finished change back to a worker, since it was made without the user's latest message about it."""
    attempt = tx.attempt(row.id, row.state.attempts) if row.phase in ("ended", "asking", "landing") else None
    is_finished = attempt and attempt.outcome and attempt.outcome.result in ("accepted", "needs-review")
    if is_finished and row.needs_a_worker:
        start_over(tx, row, "The user has sent a message about the feature since.")
        set_waiting(tx)


def start_over(tx: MissionTransaction, row: FeatureRow, reason: str) -> None:
    """Queue a feature for a new attempt, which gets the last one's files. Any lease, question and verdict end here."""
    attempt = tx.attempt(row.id, row.state.attempts)
    has_begun = attempt and (attempt.outcome or attempt.snapshot or attempt.pending)
    if attempt and has_begun and not (attempt.outcome and attempt.outcome.result == "failed"):
        handoff = attempt.outcome.handoff if attempt.outcome else None
        outcome = Outcome(result="superseded", reason=reason, handoff=handoff, passes_on_files=True)
        tx.checkpoint(attempt.replace(outcome=outcome))
    _cancel_arbiter(tx, row, reason)
    queued = row.replace(phase="queued", owner=None, question=None, withheld=None)
    schedule.set_status(tx, queued, "pending", reason if attempt else None, handoff=None, verdict=None)


def _cancel_arbiter(tx: MissionTransaction, row: FeatureRow, reason: str) -> None:
    """End the review of a verdict that no longer counts, so that its ruling cannot settle a later one."""
    for other in tx.rows() if row.withheld else ():
        spec = other.review_spec
        if spec and spec.role == "arbiter" and row.id in spec.subjects and not other.handled:
            closed = other.replace(phase="closed", owner=None, handled=True)
            schedule.set_status(tx, closed, "cancelled", reason)


def retry(tx: MissionTransaction, feature: str, note: str) -> None:
    row, note = _editable_row(tx, feature), decisions.checked_text(note)
    if row.review_spec and row.review_spec.role == "arbiter":
        raise ConflictError(f"{feature} has left its question to you. Answer that.")
    if row.state.status != "failed":
        raise ConflictError(f"{feature} is {row.state.status}, and only a failed feature can be retried.")
    if note:
        decisions.record(tx, UserDecision(kind="note", features=(row.id,), text=note))
    _queue(tx, row.replace(failures=0, conflicts=0))
    schedule.reconsider_blocked(tx)
    set_waiting(tx)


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
    if not (row.review_spec or row.sync):
        decisions.record(tx, UserDecision(kind="skip", features=(row.id,)))
    give_up(tx, row, SKIPPED)


def give_up(tx: MissionTransaction, row: FeatureRow, reason: str) -> None:
    """Close a feature that has not landed, and let those that wait for it go on."""
    _cancel_arbiter(tx, row, reason)
    _cancel_feature(tx, row, reason)
    if not row.needs:
        schedule.unlock_dependants(tx, row.id)
    schedule.reconsider_blocked(tx)
    set_waiting(tx)


def cancel(tx: MissionTransaction) -> None:
    if tx.state.status == "cancelled":
        return
    if tx.state.status in FINISHED:
        raise ConflictError(f"Mission {tx.mission} has already {tx.state.status}, so nothing is left to cancel.")
    landing.cancel_move(Repository(tx.config.repo), tx)
    rows = [row for row in tx.rows() if row.phase != "closed"]
    for row in (row for row in rows if row.state.attempts):
        _cancel_feature(tx, row, None)
    schedule.set_statuses(tx, [row.replace(phase="closed") for row in rows if not row.state.attempts], "cancelled")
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
        for row in schedule.failed_rows(tx):
            if row.opinion:
                schedule.set_status(tx, row.replace(handled=False), "completed")
                reopened = True
    for row in schedule.failed_rows(tx):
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
        set_waiting(tx)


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


def refuse_cancelled(tx: MissionTransaction) -> None:
    if tx.state.status == "cancelled":
        raise ConflictError(f"Mission {tx.mission} was cancelled. Start a new one, with --ref fleet/{tx.mission}.")


def _editable_row(tx: MissionTransaction, feature: str) -> FeatureRow:
    refuse_cancelled(tx)
    return tx.row(encodable(feature))


def _queue(tx: MissionTransaction, row: FeatureRow) -> None:
    schedule.set_status(tx, row.replace(phase="queued" if row.needs_a_worker else "landing"), "pending")


def _cancel_feature(tx: MissionTransaction, row: FeatureRow, reason: str | None) -> None:
    closed = row.replace(phase="closed", owner=None, question=None, withheld=None)
    schedule.set_status(tx, closed, "cancelled", reason, unlanded=_save_unlanded(tx, row) or row.state.unlanded)


def _save_unlanded(tx: MissionTransaction, row: FeatureRow) -> str | None:
    attempt = tx.attempt(row.id, row.state.attempts) if row.state.attempts and not row.review_spec else None
    return landing.save_unlanded(Repository(tx.config.repo), attempt, row.position) if attempt else None


def set_waiting(tx: MissionTransaction) -> None:
    """Mark a mission that nobody runs as ready for `resume`."""
    if not status.is_running(tx) and not (tx.config.supervised and tx.state.status == "running"):
        reason = f"{count(left, 'question')} for you." if (left := len(tx.due("asking"))) else "It is ready to go on."
        schedule.set_mission_status(tx, "waiting", reason)
