"""What a person can do to a mission, whether or not a process is running it."""

from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import FINISHED, Limits
from fleet_rlm.domain.progress import Track
from fleet_rlm.domain.store import Ledger
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.orchestrator import landing, rulings, schedule, status
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.workspace.repository import Repository

MAX_TEXT = 20_000
_UNCLEAR = ("y", "yes", "ok", "okay", "lgtm", "approve", "approved")


def answer(ledger: Ledger, text: str, which: str | None) -> None:
    track, text = _asking(ledger, which), _checked(text)
    attempt = ledger.attempt(track.id, track.state.attempts)
    assert attempt and attempt.outcome and track.question
    if not text:
        raise FleetError(f"The answer is empty. The question was: {track.question.text}")
    question, track = track.question, track.but(question=None)
    ledger.log(track.id, Note(text=f"A person answered: {text}"))
    if question.kind == "question":
        ledger.checkpoint(attempt.but(outcome=None, answers=attempt.answers | {question.text: text}))
        _queue(ledger, track, notes.answered(question.text, text))
    elif question.kind == "decision":
        _queue(ledger, track, notes.answered(question.text, text))
    else:
        if (word := text.lower().strip(".!`'\"")) in _UNCLEAR:
            raise FleetError(
                f"{text!r} would reject the change. Say `{rulings.ACCEPT}`, or give the reason to reject it."
            )
        is_accepted = word in (rulings.ACCEPT, "accepted")
        rulings.decide(ledger, track, "A person", None if is_accepted else text)
        if is_accepted:
            rulings.accept_unrunnable(ledger, attempt.outcome.verdict)
    _wake(ledger)


def retry(ledger: Ledger, feature: str, note: str) -> None:
    track, note = _open(ledger, feature), _checked(note)
    if track.mandate and track.mandate.role == "arbiter":
        raise ConflictError(f"{feature} has left its question to you. Answer that.")
    if track.state.status != "failed":
        raise ConflictError(f"{feature} is {track.state.status}, and only a failed feature can be retried.")
    _queue(ledger, track.but(failures=0, conflicts=0), note)
    schedule.reconsider_blocked(ledger)
    _wake(ledger)


def skip(ledger: Ledger, feature: str) -> None:
    track = _open(ledger, feature)
    if track.mandate and track.state.status == "completed":
        raise ConflictError(f"{feature} is done, so nothing is left to skip.")
    if track.state.status == "completed" or feature in ledger.standing.landing:
        raise ConflictError(f"{feature} has landed, so it cannot be skipped. `git revert` undoes its commit.")
    if track.state.status == "cancelled":
        return
    if track.state.status == "blocked":
        raise ConflictError(
            f"{feature} is blocked, and so would its dependants be: {track.state.reason} Retry or skip that."
        )
    _close(ledger, track, "A person skipped it.")
    if not track.needs:
        schedule.unlock_dependants(ledger, feature)
    schedule.reconsider_blocked(ledger)
    _wake(ledger)


def cancel(ledger: Ledger) -> None:
    if ledger.standing.status == "cancelled":
        return
    if ledger.standing.status in FINISHED:
        raise ConflictError(
            f"Mission {ledger.mission} has already {ledger.standing.status}, so nothing is left to cancel."
        )
    landing.call_off(Repository(ledger.order.repo), ledger)
    for track in (it for it in ledger.tracks() if it.phase != "closed"):
        _close(ledger, track, None)
    status.change(ledger, "cancelled")


def follow_up(ledger: Ledger) -> None:
    """What a cancel or a skip could not do in the repository, if it came from another machine."""
    if ledger.standing.status == "cancelled":
        landing.call_off(Repository(ledger.order.repo), ledger)
    for track in ledger.tracks():
        if track.state.status == "cancelled" and not track.state.unlanded and (ref := _keep(ledger, track)):
            ledger.put(track.but(state=track.state.but(unlanded=ref)))


def raise_limits(ledger: Ledger, limits: Limits) -> None:
    """A feature that failed on a limit which is now higher goes on where it stopped."""
    old, ledger.order = ledger.order.limits, ledger.order.but(limits=limits)
    reopened = False
    if limits.review_rounds > old.review_rounds or limits.max_added_features > old.max_added_features:
        for track in (it for it in ledger.due("closed") if it.state.status == "failed" and it.opinion):
            reopened = bool(schedule.show(ledger, track.but(handled=False), "completed"))
    for track in (it for it in ledger.due("closed") if it.state.status == "failed" and limits != old):
        attempt = ledger.attempt(track.id, track.state.attempts)
        limit = attempt and attempt.outcome and attempt.outcome.limit
        if attempt and limit and getattr(limits, limit) > getattr(old, limit):
            ledger.checkpoint(attempt.but(outcome=None))
            track = track.but(failures=track.failures - 1)
        elif not old.attempts < limits.attempts > track.failures:
            continue
        _queue(ledger, track)
        reopened = True
    if reopened:
        schedule.reconsider_blocked(ledger)
        _wake(ledger)


def _asking(ledger: Ledger, which: str | None) -> Track:
    """By the question's id, or else its feature's."""
    tracks = {it.question.id: it for it in ledger.due("asking") if it.question}
    if not tracks:
        mission = ledger.mission
        raise ConflictError(f"Mission {mission} has no open question. `fleet-rlm status {mission}` shows its state.")
    named = [tracks[which]] if which in tracks else [it for it in tracks.values() if which in (None, it.id)]
    if len(named) != 1:
        listed = ", ".join(f"{id_} ({it.id})" for id_, it in list(tracks.items())[:10])
        problem = f"{count(len(tracks), 'question')} are open" if which is None else f"No question {which!r} is open"
        raise FleetError(f"{problem}. Name one with --question: {listed}.")
    return named[0]


def _checked(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise FleetError(f"The text has {len(text):,} characters and the limit is {MAX_TEXT:,}. Shorten it.")
    return str(encodable(text.strip()))


def _open(ledger: Ledger, feature: str) -> Track:
    if ledger.standing.status == "cancelled":
        raise ConflictError(
            f"Mission {ledger.mission} was cancelled. Start a new one, with --ref fleet/{ledger.mission}."
        )
    return ledger.track(encodable(feature))


def _queue(ledger: Ledger, track: Track, guidance: str = "") -> None:
    track = track.but(phase="queued", guidance=(*track.guidance, *filter(None, [guidance])))
    schedule.show(ledger, track, "pending")


def _close(ledger: Ledger, track: Track, reason: str | None) -> None:
    closed = track.but(phase="closed", holder=None, question=None, withheld=None)
    schedule.show(ledger, closed, "cancelled", reason, unlanded=_keep(ledger, track) or track.state.unlanded)


def _keep(ledger: Ledger, track: Track) -> str | None:
    attempt = ledger.attempt(track.id, track.state.attempts) if track.state.attempts and not track.mandate else None
    return landing.keep(Repository(ledger.order.repo), attempt, track.position) if attempt else None


def _wake(ledger: Ledger) -> None:
    if not status.is_running(ledger):
        left = len(ledger.due("asking"))
        status.change(ledger, "waiting", f"{count(left, 'question')} for you." if left else "It is ready to go on.")
