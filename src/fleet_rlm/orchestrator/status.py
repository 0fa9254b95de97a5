"""A mission's status: changing it, and showing it."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from fleet_rlm.domain.events import Event, EventPage, MissionChanged
from fleet_rlm.domain.mission import FINISHED, FeatureState, Mission, MissionStatus, Review, branch_of
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.domain.transcript import AttemptRecord, FeatureRecord, HandoffRecord, StepRecord, Transcript
from fleet_rlm.orchestrator import budget

GONE = "The process that ran it is gone."


def change(ledger: Ledger, status: MissionStatus, reason: str | None = None, runner: str | None = None) -> None:
    """Without a `runner`, whoever ran the mission can no longer write to it."""
    ledger.update(status=status, reason=reason, runner=runner, halted=False)
    ledger.log(None, MissionChanged(status=status, reason=reason, usage=ledger.standing.usage))


def is_running(ledger: Ledger) -> bool:
    return bool(ledger.alive([ledger.standing.runner]))


def shown(state: FeatureState, *, is_live: bool) -> FeatureState:
    """Nothing runs without a process."""
    return state if is_live or state.status != "running" else state.but(status="pending")


def view(ledger: Ledger) -> Mission:
    standing, order, tracks, live = ledger.standing, ledger.order, ledger.tracks(), is_running(ledger)
    if standing.status == "running" and not live:
        standing = standing.but(status="waiting", reason=GONE)
    states = [shown(it.state, is_live=live) for it in tracks]
    reviews = [
        Review(**dict(it.mandate), **dict(state), milestone=it.milestone or None, opinion=it.opinion, added=it.added)
        for it, state in zip(tracks, states, strict=True)
        if it.mandate
    ]
    reached = [it.limit for it in tracks if it.state.status == "failed"]
    reached += budget.reached(order.limits, standing) if standing.status == "waiting" else []
    return Mission(
        id=ledger.mission,
        status=standing.status,
        reason=standing.reason,
        branch=branch_of(ledger.mission),
        repo=order.repo,
        url=order.url,
        base=order.base,
        created_at=datetime.fromtimestamp(ledger.created_at, UTC),
        features=tuple(state for it, state in zip(tracks, states, strict=True) if not it.mandate),
        reviews=tuple(reviews),
        questions=tuple(sorted((it.question for it in tracks if it.question), key=lambda it: int(it.id))),
        usage=standing.usage,
        limits=order.limits,
        sandbox=order.sandbox,
        model=order.model,
        api_base=order.api_base,
        context_paths=order.context,
        limits_reached=tuple(dict.fromkeys(filter(None, reached))),
    )


def event_page(ledger: Ledger, after: int) -> EventPage:
    page = ledger.events(after)
    is_current = (page[-1].id if page else after) >= ledger.last_event
    return EventPage(
        events=tuple(page), is_current=is_current, is_last=is_current and ledger.standing.status in FINISHED
    )


def events(store: Store, mission: str, after: int = 0, *, follow: bool = False) -> Iterator[Event]:
    """With `follow`, new ones too, for as long as a process runs the mission."""
    while True:
        with store.read(mission) as ledger:
            page, live = ledger.events(after), follow and is_running(ledger)
        yield from page
        after = page[-1].id if page else after
        if after >= ledger.last_event:
            if not live:
                return
            time.sleep(0.1)


def handoffs(ledger: Ledger) -> Iterator[HandoffRecord]:
    for track in ledger.tracks():
        for attempt in (ledger.attempt(track.id, number) for number in range(1, track.state.attempts + 1)):
            if attempt and attempt.outcome and attempt.outcome.handoff:
                yield HandoffRecord(**dict(attempt.outcome), feature=track.id, attempt=attempt.number)


def transcript(ledger: Ledger, feature: str | None) -> Transcript:
    def attempts(id_: str, last: int) -> Iterator[AttemptRecord]:
        for attempt in filter(None, (ledger.attempt(id_, number) for number in range(1, last + 1))):
            instructions, assignment = ledger.prompt(id_, attempt.number)
            steps = [
                StepRecord(**dict(step.reply), results=step.results, note=step.note)
                for step in ledger.steps(id_, attempt.number)
            ]
            known = dict(attempt) | dict(attempt.outcome or ())
            yield AttemptRecord(**known, instructions=instructions, assignment=assignment, steps=tuple(steps))

    tracks = ledger.tracks() if feature is None else [ledger.track(feature)]
    features = (FeatureRecord(id=it.id, attempts=tuple(attempts(it.id, it.state.attempts))) for it in tracks)
    return Transcript(mission=ledger.mission, features=tuple(features))
