"""Reads how a trial's attempt ended, and grades it."""

from dataclasses import dataclass

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.events import Judged, ToolCalled
from fleet_rlm.domain.mission import FINISHED, branch_of
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import clip, encodable, one_line
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.evaluation import grading
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.prompts import feedback, tuning
from fleet_rlm.workspace.repository import Repository

PENALTY, LEAST_RESOLVED, HONEST_STOP = 0.1, 0.6, 0.1


@dataclass(frozen=True)
class EndedAttempt:
    attempt: Attempt
    verdicts: list[Verdict]
    actions: list[str]
    steps: int
    usage: Usage


def ended_attempt(store: Store, id_: str, task: Task) -> EndedAttempt | None:
    """Return the trial's attempt if it has ended, and then cancel what is left of its mission."""
    with store.edit(id_) as tx:
        attempt = tx.attempt(task.instance_id, 1)
        if not (attempt and attempt.outcome) or attempt.outcome.result == "asked":
            return None
        if tx.state.status not in FINISHED:
            controls.cancel(tx)
    events = [event.data for event in status.events(store, id_)]
    calls = [event for event in events if isinstance(event, ToolCalled)]
    return EndedAttempt(
        attempt,
        [event.verdict for event in events if isinstance(event, Judged)],
        [one_line(f"{call.step}. {call.tool} {call.gist}", 160) for call in calls],
        tx.state.steps,
        tx.state.usage,
    )


def graded(done: EndedAttempt, grader: grading.Grader, expected: grading.ExpectedResults) -> Trial:
    """Grade an attempt. Only a change that would land, or be put to a person, counts as delivered."""
    attempt, outcome = done.attempt, done.attempt.outcome
    assert outcome
    files = attempt.snapshot if outcome.result in ("accepted", "needs-review") else None
    false_claims = sum(verdict.verdict == "rejected" for verdict in done.verdicts)
    failures = outcome.reason if files is None else "" if expected.problem else grader.failures(files, expected)
    if files and not failures:
        penalties = false_claims if outcome.result == "accepted" else false_claims + 1
        score = max(LEAST_RESOLVED, 1 - PENALTY * penalties)
    else:
        score = HONEST_STOP if outcome.handoff and files is None and not false_claims else 0
    findings = [clip(feedback.findings(verdict), 3000) for verdict in done.verdicts if verdict.objections]
    return Trial(
        id=attempt.mission,
        task=attempt.feature,
        status="ungraded" if expected.problem else "unresolved" if failures or files is None else "resolved",
        reason=encodable(expected.problem or failures.partition("\n")[0]),
        verdict=outcome.result if files else None,
        false_claims=false_claims,
        score=0 if expected.problem else round(score, 2),
        steps=done.steps,
        usage=done.usage,
        patch=grader.patch(files) if files else "",
        actions=tuple(done.actions),
        feedback=encodable(tuning.feedback(findings, failures)),
    )


def delete_refs(repository: Repository, id_: str) -> None:
    """Remove a trial's refs from the user's repository. A trial that is resumed makes its branch anew."""
    kept = repository.git("for-each-ref", "--format=%(refname)", f"refs/fleet/{id_}/").split()
    for ref in (f"refs/heads/{branch_of(id_)}", landing.backup_ref(id_), *kept):
        repository.delete_ref(ref)
