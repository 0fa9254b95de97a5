"""A mission's status: changing it, and showing it."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from fleet_rlm.domain.events import Event, EventPage
from fleet_rlm.domain.mission import FINISHED, FeatureState, Mission, Review, branch_of
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.transcript import AttemptRecord, FeatureRecord, HandoffRecord, StepRecord, Transcript
from fleet_rlm.orchestrator import schedule
from fleet_rlm.runtime.model import budget

GONE = "The process that ran it is gone."


change = schedule.set_mission_status


def is_running(tx: MissionTransaction) -> bool:
    return bool(tx.alive([tx.state.runner]))


def shown(state: FeatureState, *, is_live: bool) -> FeatureState:
    """Nothing runs without a process."""
    return state if is_live or state.status != "running" else state.replace(status="pending")


def view(tx: MissionTransaction) -> Mission:
    mission_state, config, rows, live = tx.state, tx.config, tx.rows(), is_running(tx)
    if mission_state.status == "running" and not live:
        mission_state = mission_state.replace(status="waiting", reason=GONE)
    states = [shown(it.state, is_live=live) for it in rows]
    reviews = [
        Review(
            **dict(it.review_spec), **dict(state), milestone=it.milestone or None, opinion=it.opinion, added=it.added
        )
        for it, state in zip(rows, states, strict=True)
        if it.review_spec
    ]
    reached = [it.limit for it in rows if it.state.status == "failed"]
    reached += budget.reached(config.limits, mission_state) if mission_state.status == "waiting" else []
    return Mission(
        id=tx.mission,
        status=mission_state.status,
        reason=mission_state.reason,
        branch=branch_of(tx.mission),
        repo=config.repo,
        url=config.url,
        base=config.base,
        created_at=datetime.fromtimestamp(tx.created_at, UTC),
        features=tuple(state for it, state in zip(rows, states, strict=True) if not it.review_spec),
        reviews=tuple(reviews),
        questions=tuple(sorted((it.question for it in rows if it.question), key=lambda it: int(it.id))),
        usage=mission_state.usage,
        limits=config.limits,
        sandbox=config.sandbox,
        model=config.model,
        api_base=config.api_base,
        context_paths=config.context,
        limits_reached=tuple(dict.fromkeys(filter(None, reached))),
    )


def event_page(tx: MissionTransaction, after: int) -> EventPage:
    page = tx.events(after)
    is_current = (page[-1].id if page else after) >= tx.last_event
    return EventPage(events=tuple(page), is_current=is_current, is_last=is_current and tx.state.status in FINISHED)


def events(store: Store, mission: str, after: int = 0, *, follow: bool = False) -> Iterator[Event]:
    """With `follow`, new ones too, for as long as a process runs the mission."""
    while True:
        with store.read(mission) as tx:
            page, live = tx.events(after), follow and is_running(tx)
        yield from page
        after = page[-1].id if page else after
        if after >= tx.last_event:
            if not live:
                return
            time.sleep(0.1)


def handoffs(tx: MissionTransaction) -> Iterator[HandoffRecord]:
    for row in tx.rows():
        for attempt in (tx.attempt(row.id, number) for number in range(1, row.state.attempts + 1)):
            if attempt and attempt.outcome and attempt.outcome.handoff:
                yield HandoffRecord(**dict(attempt.outcome), feature=row.id, attempt=attempt.number)


def transcript(tx: MissionTransaction, feature: str | None) -> Transcript:
    def attempts(id_: str, last: int) -> Iterator[AttemptRecord]:
        for attempt in filter(None, (tx.attempt(id_, number) for number in range(1, last + 1))):
            instructions, assignment = tx.prompt(id_, attempt.number)
            steps = [
                StepRecord(**dict(step.reply), results=step.results, note=step.note)
                for step in tx.steps(id_, attempt.number)
            ]
            known = dict(attempt) | dict(attempt.outcome or ())
            yield AttemptRecord(**known, instructions=instructions, assignment=assignment, steps=tuple(steps))

    rows = tx.rows() if feature is None else [tx.row(feature)]
    features = (FeatureRecord(id=it.id, attempts=tuple(attempts(it.id, it.state.attempts))) for it in rows)
    return Transcript(mission=tx.mission, features=tuple(features))
