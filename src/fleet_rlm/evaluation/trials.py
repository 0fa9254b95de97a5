"""A trial is a mission of one feature and one attempt, so it measures the very worker that users get."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import NamedTuple

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.events import Event, Judged, Note, ToolCalled
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import FINISHED, Limits, MissionConfig, Question, branch_of
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import clip, encodable, one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.evaluation import grading
from fleet_rlm.evaluation.budget import RunBudget
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.formats.features import Plan
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.runner import KEPT, MissionRunner
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model.live import RETRYING
from fleet_rlm.runtime.model.protocol import Model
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


class TrialContext(NamedTuple):
    budget: RunBudget
    stop: threading.Event
    on_note: Callable[[str], None]


def run_attempt(
    store: Store,
    id_: str,
    candidate: Candidate,
    task: Task,
    repository: Repository,
    max_steps: int,
    context: TrialContext,
) -> EndedAttempt | None:
    """Start or resume the trial's mission. Returns None if it had to stop before the attempt ended."""
    if (is_stored := id_ in store.ids()) and (done := _finished(store, id_, task)):
        return done

    def listen(event: Event) -> None:
        if isinstance(event.data, Note) and event.data.text.startswith(RETRYING):
            context.on_note(event.data.text)

    def answer(question: Question, _: Callable[[], bool]) -> str | None:
        return tuning.NOBODY if question.kind == "question" else None

    def budgeted(model: Model) -> Model:
        # The mission has no budget of its own, so it would start the worker again unless it is stopped.
        return context.budget.model(id_, model, context.stop, on_spent=runner.stop.set)

    runner = MissionRunner(candidate.app, store, id_, listen, answer, wrap_model=budgeted)
    feature = Feature(id=task.instance_id, description=encodable(task.problem_statement))
    config = MissionConfig(
        repo=repository.root,
        base=repository.resolve(task.base_commit),
        sandbox=candidate.app.settings.sandbox,
        skill=slug(candidate.skill.name),
        limits=Limits(workers=1, attempts=1, max_steps=max_steps),
    )
    factory_files = {**grading.current_factory_files(candidate.app, repository), **candidate.factory_files}
    plan = Plan((feature,), factory_files=factory_files)
    future = in_background(
        lambda: runner.resume({}, push=False, new_model=False) if is_stored else runner.start(config, plan, None)
    )
    while not wait([future], 0.1).done:
        if context.stop.is_set():
            runner.stop.set()
    try:
        future.result()
    except FleetError as error:  # `resume` does not know this mission.
        raise FleetError(f"{str(error).partition(KEPT)[0]}{KEPT} the same command goes on.") from None
    return _finished(store, id_, task)


def _finished(store: Store, id_: str, task: Task) -> EndedAttempt | None:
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
