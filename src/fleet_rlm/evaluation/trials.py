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
class Work:
    attempt: Attempt
    verdicts: list[Verdict]
    actions: list[str]
    steps: int
    usage: Usage


class TrialContext(NamedTuple):
    budget: RunBudget
    stop: threading.Event
    tell: Callable[[str], None]


def work(
    store: Store,
    id_: str,
    candidate: Candidate,
    task: Task,
    repository: Repository,
    max_steps: int,
    watch: TrialContext,
) -> Work | None:
    """Starts the mission, or takes it up. None if it had to stop first."""
    if (is_stored := id_ in store.ids()) and (done := _finished(store, id_, task)):
        return done

    def listen(event: Event) -> None:
        if isinstance(event.data, Note) and event.data.text.startswith(RETRYING):
            watch.tell(event.data.text)

    def answer(question: Question, _: Callable[[], bool]) -> str | None:
        return tuning.NOBODY if question.kind == "question" else None

    def budgeted(model: Model) -> Model:
        # The mission has no budget of its own, so it would start the worker again unless it is stopped.
        return watch.budget.model(id_, model, watch.stop, on_spent=turn.stop.set)

    turn = MissionRunner(candidate.app, store, id_, listen, answer, wrap_model=budgeted)
    feature = Feature(id=task.instance_id, description=encodable(task.problem_statement))
    config = MissionConfig(
        repo=repository.root,
        base=repository.resolve(task.base_commit),
        sandbox=candidate.app.settings.sandbox,
        skill=slug(candidate.skill.name),
        limits=Limits(workers=1, attempts=1, max_steps=max_steps),
    )
    plan = Plan((feature,), factory_files={**grading.todays_kit(candidate.app, repository), **candidate.factory_files})
    future = in_background(
        lambda: turn.resume({}, push=False, new_model=False) if is_stored else turn.start(config, plan, None)
    )
    while not wait([future], 0.1).done:
        if watch.stop.is_set():
            turn.stop.set()
    try:
        future.result()
    except FleetError as error:  # `resume` does not know this mission.
        raise FleetError(f"{str(error).partition(KEPT)[0]}{KEPT} the same command goes on.") from None
    return _finished(store, id_, task)


def _finished(store: Store, id_: str, task: Task) -> Work | None:
    with store.edit(id_) as tx:
        attempt = tx.attempt(task.instance_id, 1)
        if not (attempt and attempt.outcome) or attempt.outcome.result == "asked":
            return None
        if tx.state.status not in FINISHED:
            controls.cancel(tx)
    happenings = [it.data for it in status.events(store, id_)]
    return Work(
        attempt,
        [it.verdict for it in happenings if isinstance(it, Judged)],
        [one_line(f"{it.step}. {it.tool} {it.gist}", 160) for it in happenings if isinstance(it, ToolCalled)],
        tx.state.steps,
        tx.state.usage,
    )


def graded(done: Work, grader: grading.Grader, key: grading.ExpectedResults) -> Trial:
    """Only a change that would land, or be put to a person, counts as delivered."""
    attempt, outcome = done.attempt, done.attempt.outcome
    assert outcome
    files = attempt.snapshot if outcome.result in ("accepted", "needs-review") else None
    false_claims = sum(it.verdict == "rejected" for it in done.verdicts)
    failures = outcome.reason if files is None else "" if key.problem else grader.failures(files, key)
    if files and not failures:
        score = max(LEAST_RESOLVED, 1 - PENALTY * (false_claims + (outcome.result != "accepted")))
    else:
        score = HONEST_STOP * bool(outcome.handoff and files is None and not false_claims)
    findings = [feedback.findings(it) for it in done.verdicts if it.objections]
    return Trial(
        id=attempt.mission,
        task=attempt.feature,
        status="ungraded" if key.problem else "unresolved" if failures or files is None else "resolved",
        reason=encodable(key.problem or failures.partition("\n")[0]),
        verdict=outcome.result if files else None,
        false_claims=false_claims,
        score=0 if key.problem else round(score, 2),
        steps=done.steps,
        usage=done.usage,
        patch=grader.patch(files) if files else "",
        actions=tuple(done.actions),
        feedback=encodable(tuning.feedback([clip(it, 3000) for it in findings], failures)),
    )


def tidy(repository: Repository, id_: str) -> None:
    """A trial leaves no ref in the user's repository. One that goes on makes its branch anew."""
    kept = repository.git("for-each-ref", "--format=%(refname)", f"refs/fleet/{id_}/").split()
    for ref in (f"refs/heads/{branch_of(id_)}", landing.backup_ref(id_), *kept):
        repository.delete_ref(ref)
