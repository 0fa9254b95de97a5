"""What a handoff means for its attempt, and an attempt's outcome for its feature."""

from fleet_rlm.domain.attempt import Attempt, Outcome
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.review import ReviewSpec
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import CANNOT_RUN, Verdict
from fleet_rlm.orchestrator import schedule
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS
from fleet_rlm.verification.claimed_names import is_named

MAX_CONFLICTS = 10
ACCEPT = "accept"


def from_handoff(handoff: Handoff) -> Outcome:
    """End an attempt whose worker does not claim success."""
    said = " ".join(filter(None, (handoff.salient_summary, handoff.what_was_left_undone)))
    if handoff.return_to_orchestrator:
        reason = f"The worker needs a decision: {said}"
        return Outcome(result="returned", reason=reason, handoff=handoff, passes_on_files=True)
    return Outcome(result="failed", reason=f"The worker handed off {handoff.success_state}: {said}", handoff=handoff)


def from_verdict(attempt: Attempt, handoff: Handoff, verdict: Verdict) -> Outcome | None:
    """End an attempt by its verdict, or return None if the findings go back to the worker."""
    is_last, ending = attempt.sent_back >= MAX_SEND_BACKS, Outcome(result="failed", handoff=handoff, verdict=verdict)
    insists = (attempt.verdict and attempt.verdict.verdict == "needs-review") or _is_all_declared(handoff, verdict)
    if verdict.verdict == "accepted" and not handoff.return_to_orchestrator:
        return ending.replace(result="accepted")
    if verdict.verdict == "accepted":
        reason = f"The worker asks for a decision: {handoff.salient_summary}"
        return ending.replace(result="needs-review", reason=reason)
    if verdict.verdict == "needs-review" and (is_last or insists):
        return ending.replace(result="needs-review", reason="The verifier wants a person to look at the change.")
    if is_last:
        return ending.replace(reason=f"Its handoff was sent back {count(MAX_SEND_BACKS, 'time')}, and then rejected.")
    return None


def _is_all_declared(handoff: Handoff, verdict: Verdict) -> bool:
    """Say whether the findings are only of what the worker has declared, or of tests that could not run before either.

    To tell the worker of those would only cost a step. A person looks at them all the same.
    """
    declared = [name for name in handoff.tests.changed_on_purpose if name.strip()]
    return all(
        finding.rule in ("test-rewritten", "test-vanished")
        and any(is_named(finding.test or "", name) for name in declared)
        for finding in verdict.objections
        if finding.rule != CANNOT_RUN
    )


def settle(tx: MissionTransaction, row: FeatureRow, outcome: Outcome, diff: str = "") -> None:
    """Pass the feature on: to the merge queue, a person or another worker, or to its end."""
    outcome = _excused(tx, row, outcome)
    state = row.state.replace(handoff=outcome.handoff, verdict=outcome.verdict)
    issues = outcome.handoff.discovered_issues if outcome.handoff else ()
    texts = (f"({issue.severity}) {issue.description} {issue.suggested_fix}".strip() for issue in issues)
    noticed = tuple(dict.fromkeys([*row.noticed, *texts]))
    row = row.replace(state=state, question=None, withheld=None, limit=outcome.limit, noticed=noticed)
    if outcome.result == "accepted":
        schedule.set_status(tx, row.replace(phase="landing"), "running", outcome.reason or None)
    elif outcome.opinion:
        closed = row.replace(phase="closed", opinion=outcome.opinion, fixes={}, handled=False)
        schedule.set_status(tx, closed, "completed", outcome.opinion.summary or None)
    elif outcome.result in ("asked", "returned", "needs-review"):
        tx.update(questions=tx.state.questions + 1)
        question = _question(str(tx.state.questions), row.id, outcome, diff)
        if tx.config.review == "unattended" and question.findings and not _asks_for_a_person(outcome):
            _add_arbiter(tx, row.replace(phase="asking", withheld=question))
        else:
            schedule.set_status(tx, row.replace(phase="asking", question=question), "waiting", outcome.reason)
    elif outcome.result == "conflict" and row.conflicts < MAX_CONFLICTS:
        schedule.set_status(tx, row.replace(phase="queued", conflicts=row.conflicts + 1), "pending", outcome.reason)
    elif outcome.result == "failed" and not outcome.is_final and row.failures + 1 < tx.config.limits.attempts:
        schedule.set_status(tx, row.replace(phase="queued", failures=row.failures + 1), "pending", outcome.reason)
    else:
        often = f" It had gone back {count(row.conflicts, 'time')} already." if outcome.result == "conflict" else ""
        closed = row.replace(phase="closed", failures=row.failures + 1)
        schedule.set_status(tx, closed, "failed", outcome.reason + often)
        schedule.block_dependants(tx, row.id)


def decide(tx: MissionTransaction, row: FeatureRow, who: str, *, accept: bool) -> None:
    """Accept or reject a change that needs review."""
    attempt = tx.attempt(row.id, row.state.attempts)
    assert attempt and attempt.outcome
    if accept:
        outcome = attempt.outcome.replace(result="accepted", reason=f"{who} accepted the change.")
    else:
        outcome = attempt.outcome.replace(result="failed", reason=f"{who} rejected the change.", passes_on_files=True)
    tx.checkpoint(attempt.replace(outcome=outcome))
    settle(tx, row, outcome)


def accept_unrunnable(tx: MissionTransaction, verdict: Verdict | None) -> None:
    """Store a person's word that a verdict's tests cannot run, and let other changes that wait for the same go on."""
    if not (verdict and verdict.unrunnable):
        return
    tx.update(accepted_unrunnable=tuple(dict.fromkeys([*tx.state.accepted_unrunnable, *verdict.unrunnable])))
    for row in tx.due("asking"):
        attempt = tx.attempt(row.id, row.state.attempts)
        if not (row.question and row.question.kind == "review" and attempt and attempt.outcome):
            continue
        if (outcome := _excused(tx, row, attempt.outcome)).result == "accepted":
            settle(tx, row, outcome)


def _excused(tx: MissionTransaction, row: FeatureRow, outcome: Outcome) -> Outcome:
    """Excuse the tests that a person has accepted since the verdict, and store the outcome if that changes it."""
    if outcome.result != "needs-review" or not outcome.verdict:
        return outcome
    verdict = outcome.verdict.excusing(tx.state.accepted_unrunnable)
    if verdict == outcome.verdict:
        return outcome
    outcome = outcome.replace(verdict=verdict)
    if verdict.verdict == "accepted" and not _asks_for_a_person(outcome):
        outcome = outcome.replace(result="accepted", reason="")
    if attempt := tx.attempt(row.id, row.state.attempts):
        tx.checkpoint(attempt.replace(outcome=outcome))
    return outcome


def _asks_for_a_person(outcome: Outcome) -> bool:
    return bool(outcome.handoff and outcome.handoff.return_to_orchestrator)


def _add_arbiter(tx: MissionTransaction, row: FeatureRow) -> None:
    """Add a review of the verdict. Its first attempt is made here, so that it starts on the change's own files."""
    schedule.set_status(tx, row, "waiting", "A reviewer is looking at the verifier's findings.")
    judged = tx.attempt(row.id, row.state.attempts)
    assert judged
    arbiter = schedule.add_review(tx, ReviewSpec(role="arbiter", subjects=(row.id,)), row.milestone)
    tx.put(arbiter.replace(state=arbiter.state.replace(attempts=1), failures=tx.config.limits.attempts))
    first = Attempt(mission=tx.mission, feature=arbiter.id, number=1, start=judged.start)
    tx.checkpoint(first.replace(snapshot=judged.snapshot, environment=judged.environment))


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
