"""Reads a mission's status, events, handoffs and transcript."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.events import Event, EventPage
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.mission import FINISHED, FeatureState, Mission, Review, branch_of
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.views import AttemptRecord, FeatureRecord, HandoffRecord, StepRecord, Transcript
from fleet_rlm.orchestrator import decisions
from fleet_rlm.runtime.model import budget

GONE = "The process that ran it is gone."


def is_running(tx: MissionTransaction) -> bool:
    return bool(tx.alive([tx.state.runner]))


def shown(state: FeatureState, *, is_live: bool) -> FeatureState:
    """Show a running feature as pending if no process runs its mission."""
    return state if is_live or state.status != "running" else state.replace(status="pending")


def view(tx: MissionTransaction) -> Mission:
    mission_state, config, rows, live = tx.state, tx.config, tx.rows(), is_running(tx)
    if mission_state.status == "running" and not live:
        mission_state = mission_state.replace(status="waiting", reason=GONE)
    features, reviews = [], []
    for row in rows:
        state = shown(row.state, is_live=live)
        if row.review_spec:
            known = dict(row.review_spec) | dict(state)
            reviews.append(Review(**known, milestone=row.milestone or None, opinion=row.opinion, added=row.added))
        elif row.is_shown_as_a_feature:
            features.append(state)
    questions = sorted((row.question for row in rows if row.question), key=lambda question: int(question.id))
    reached = [row.limit for row in rows if row.state.status == "failed"]
    reached += budget.reached(config.limits, mission_state) if mission_state.status == "waiting" else []
    return Mission(
        id=tx.mission,
        status=mission_state.status,
        reason=mission_state.reason,
        branch=branch_of(tx.mission),
        repo=config.repo,
        url=config.url,
        base=config.base,
        base_branch=config.base_branch,
        created_at=datetime.fromtimestamp(tx.created_at, UTC),
        features=tuple(features),
        reviews=tuple(reviews),
        questions=tuple(questions),
        decisions=tuple(decisions.stored(tx)),
        usage=mission_state.usage,
        limits=config.limits,
        sandbox=config.sandbox,
        agent=config.agent or DEFAULT_AGENT,
        model=config.model,
        api_base=config.api_base,
        context_paths=config.context,
        issue=config.issue,
        pull_request=mission_state.pull_request.url if mission_state.pull_request else None,
        limits_reached=tuple(dict.fromkeys(filter(None, reached))),
    )


def event_page(tx: MissionTransaction, after: int) -> EventPage:
    page = tx.events(after)
    is_current = (page[-1].id if page else after) >= tx.last_event
    return EventPage(events=tuple(page), is_current=is_current, is_last=is_current and tx.state.status in FINISHED)


def events(store: Store, mission: str, after: int = 0, *, follow: bool = False) -> Iterator[Event]:
    """Yield the events after an id; with `follow`, new ones too, for as long as a process runs the mission."""
    while True:
        with store.read(mission) as tx:
            page, live = tx.events(after), follow and is_running(tx)
        yield from page
        after = page[-1].id if page else after
        if after >= tx.last_event:
            if not live:
                return
            time.sleep(0.1)


def handoffs(tx: MissionTransaction) -> list[HandoffRecord]:
    return [
        HandoffRecord(**dict(attempt.outcome), feature=row.id, attempt=attempt.number)
        for row in tx.rows()
        for attempt in _attempts(tx, row)
        if attempt.outcome and attempt.outcome.handoff
    ]


def transcript(tx: MissionTransaction, feature: str | None) -> Transcript:
    def record(attempt: Attempt) -> AttemptRecord:
        instructions, assignment = tx.prompt(attempt.feature, attempt.number)
        stored = tx.steps(attempt.feature, attempt.number)
        steps = tuple(StepRecord(**dict(step.reply), results=step.results, note=step.note) for step in stored)
        known = dict(attempt) | dict(attempt.outcome or ())
        return AttemptRecord(**known, instructions=instructions, assignment=assignment, steps=steps)

    rows = tx.rows() if feature is None else [tx.row(feature)]
    features = (FeatureRecord(id=row.id, attempts=tuple(map(record, _attempts(tx, row)))) for row in rows)
    return Transcript(mission=tx.mission, features=tuple(features))


def _attempts(tx: MissionTransaction, row: FeatureRow) -> Iterator[Attempt]:
    return filter(None, (tx.attempt(row.id, number) for number in range(1, row.state.attempts + 1)))
