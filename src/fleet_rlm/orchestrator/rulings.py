"""What a handoff means for its attempt, and an attempt's outcome for its feature."""

from fleet_rlm.domain.attempt import Attempt, Outcome
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.progress import Track
from fleet_rlm.domain.review import Mandate
from fleet_rlm.domain.store import Ledger
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import CANNOT_RUN, Verdict
from fleet_rlm.orchestrator import schedule
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.verification.rules.claims import is_named

MAX_SEND_BACKS = 3
MAX_CONFLICTS = 10
ACCEPT = "accept"


def given_up(handoff: Handoff) -> Outcome:
    said = " ".join(filter(None, (handoff.salient_summary, handoff.what_was_left_undone)))
    if handoff.return_to_orchestrator:
        reason = f"The worker needs a decision: {said}"
        return Outcome(result="returned", reason=reason, handoff=handoff, passes_on_files=True)
    return Outcome(result="failed", reason=f"The worker handed off {handoff.success_state}: {said}", handoff=handoff)


def judged(attempt: Attempt, handoff: Handoff, verdict: Verdict) -> Outcome | None:
    """None if the findings go back to the worker."""
    is_last, ending = attempt.sent_back >= MAX_SEND_BACKS, Outcome(result="failed", handoff=handoff, verdict=verdict)
    insists = (attempt.verdict and attempt.verdict.verdict == "needs-review") or _is_owned(handoff, verdict)
    if verdict.verdict == "accepted" and not handoff.return_to_orchestrator:
        return ending.but(result="accepted")
    if verdict.verdict == "accepted":
        return ending.but(result="needs-review", reason=f"The worker asks for a decision: {handoff.salient_summary}")
    if verdict.verdict == "needs-review" and (is_last or insists):
        return ending.but(result="needs-review", reason="The verifier wants a person to look at the change.")
    if is_last:
        return ending.but(reason=f"Its handoff was sent back {count(MAX_SEND_BACKS, 'time')}, and then rejected.")
    return None


def _is_owned(handoff: Handoff, verdict: Verdict) -> bool:
    """Whether the findings are only of what the worker has declared, or of tests that could not run before either.

    To tell the worker of those would only cost a step. A person looks at them all the same.
    """
    declared = [it for it in handoff.tests.changed_on_purpose if it.strip()]
    return all(
        it.rule in ("test-rewritten", "test-vanished") and any(is_named(it.test or "", name) for name in declared)
        for it in verdict.objections
        if it.rule != CANNOT_RUN
    )


def settle(ledger: Ledger, track: Track, outcome: Outcome, diff: str = "") -> None:
    """Pass the feature on: to the merge queue, a person or another worker, or to its end."""
    outcome = _excused(ledger, track, outcome)
    state = track.state.but(handoff=outcome.handoff, verdict=outcome.verdict)
    issues = outcome.handoff.discovered_issues if outcome.handoff else ()
    texts = (f"({it.severity}) {it.description} {it.suggested_fix}".strip() for it in issues)
    noticed = tuple(dict.fromkeys([*track.noticed, *texts]))
    track = track.but(state=state, question=None, withheld=None, limit=outcome.limit, noticed=noticed)
    if outcome.result == "accepted":
        schedule.show(ledger, track.but(phase="landing"), "running", outcome.reason or None)
    elif outcome.opinion:
        closed = track.but(phase="closed", opinion=outcome.opinion, fixes={}, handled=False)
        schedule.show(ledger, closed, "completed", outcome.opinion.summary or None)
    elif outcome.result in ("asked", "returned", "needs-review"):
        ledger.update(questions=ledger.standing.questions + 1)
        question = _question(str(ledger.standing.questions), track.id, outcome, diff)
        if ledger.order.review == "unattended" and question.findings and not _asks_for_a_person(outcome):
            _call_arbiter(ledger, track.but(phase="asking", withheld=question))
        else:
            schedule.show(ledger, track.but(phase="asking", question=question), "waiting", outcome.reason)
    elif outcome.result == "conflict" and track.conflicts < MAX_CONFLICTS:
        schedule.show(ledger, track.but(phase="queued", conflicts=track.conflicts + 1), "pending", outcome.reason)
    elif outcome.result == "failed" and track.failures + 1 < ledger.order.limits.attempts:
        schedule.show(ledger, track.but(phase="queued", failures=track.failures + 1), "pending", outcome.reason)
    else:
        often = f" It had gone back {count(track.conflicts, 'time')} already." * (outcome.result == "conflict")
        schedule.show(ledger, track.but(phase="closed", failures=track.failures + 1), "failed", outcome.reason + often)
        schedule.block_dependants(ledger, track.id)


def decide(ledger: Ledger, track: Track, who: str, objection: str | None) -> None:
    """On a change that needs review."""
    attempt = ledger.attempt(track.id, track.state.attempts)
    assert attempt and attempt.outcome
    if objection is None:
        outcome = attempt.outcome.but(result="accepted", reason=f"{who} accepted the change.")
    else:
        outcome = attempt.outcome.but(result="failed", reason=f"{who} rejected the change.", passes_on_files=True)
        track = track.but(guidance=(*track.guidance, notes.rejected(objection)))
    ledger.checkpoint(attempt.but(outcome=outcome))
    settle(ledger, track, outcome)


def accept_unrunnable(ledger: Ledger, verdict: Verdict | None) -> None:
    """Keeps a person's word that a verdict's tests cannot run, and lets other changes that wait for the same go on."""
    if not (verdict and verdict.unrunnable):
        return
    ledger.update(accepted_unrunnable=tuple(dict.fromkeys([*ledger.standing.accepted_unrunnable, *verdict.unrunnable])))
    for track in ledger.due("asking"):
        attempt = ledger.attempt(track.id, track.state.attempts)
        if not (track.question and track.question.kind == "review" and attempt and attempt.outcome):
            continue
        if (outcome := _excused(ledger, track, attempt.outcome)).result == "accepted":
            settle(ledger, track, outcome)


def _excused(ledger: Ledger, track: Track, outcome: Outcome) -> Outcome:
    """An outcome in the light of what a person has accepted since its verdict. A changed one is stored."""
    if outcome.result != "needs-review" or not outcome.verdict:
        return outcome
    verdict = outcome.verdict.excusing(ledger.standing.accepted_unrunnable)
    if verdict == outcome.verdict:
        return outcome
    outcome = outcome.but(verdict=verdict)
    if verdict.verdict == "accepted" and not _asks_for_a_person(outcome):
        outcome = outcome.but(result="accepted", reason="")
    if attempt := ledger.attempt(track.id, track.state.attempts):
        ledger.checkpoint(attempt.but(outcome=outcome))
    return outcome


def _asks_for_a_person(outcome: Outcome) -> bool:
    return bool(outcome.handoff and outcome.handoff.return_to_orchestrator)


def _call_arbiter(ledger: Ledger, track: Track) -> None:
    """Its first attempt is made here, so that it starts on the change's own files."""
    schedule.show(ledger, track, "waiting", "A reviewer is looking at the verifier's findings.")
    theirs = ledger.attempt(track.id, track.state.attempts)
    assert theirs
    arbiter = schedule.add_review(ledger, Mandate(role="arbiter", subjects=(track.id,)), track.milestone)
    ledger.put(arbiter.but(state=arbiter.state.but(attempts=1), failures=ledger.order.limits.attempts))
    ledger.checkpoint(
        Attempt(
            mission=ledger.mission,
            feature=arbiter.id,
            number=1,
            start=theirs.start,
            snapshot=theirs.snapshot,
            environment=theirs.environment,
        )
    )


def _question(id_: str, feature: str, outcome: Outcome, diff: str) -> Question:
    if outcome.result != "needs-review":
        kind = "question" if outcome.result == "asked" else "decision"
        return Question(id=id_, feature=feature, text=outcome.reason, kind=kind)
    findings = outcome.verdict.objections if outcome.verdict else ()
    text = "\n".join([outcome.reason, *(f"- {finding.message}" for finding in findings)])
    text += f"\nAnswer `{ACCEPT}` to land it, or give the reason to reject it."
    if outcome.verdict and outcome.verdict.unrunnable:
        text += " Once you accept, you are not asked about these tests again in this mission."
    return Question(id=id_, feature=feature, text=text, kind="review", findings=findings, diff=diff)
