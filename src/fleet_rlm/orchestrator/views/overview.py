"""Reads a mission for a page. The time that it takes hardly grows with the workers' steps."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from fleet_rlm.domain.events import Event, FeatureChanged, Note
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.views import Dossier, Overview, Stint
from fleet_rlm.orchestrator.views import status

MISSION_EVENTS, FEATURE_EVENTS, STATUS_EVENTS = 200, 3000, 20_000


def of_mission(tx: MissionTransaction) -> Overview:
    mission = status.view(tx)
    shown = {state.id for state in mission.features} | {review.id for review in mission.reviews}
    outline = [(spec, links) for spec, links in tx.outline() if spec.id in shown]
    changes = tx.latest(STATUS_EVENTS, kinds=("feature", "mission", "note"))
    stints = _stints(tx, changes, is_live=mission.status == "running")
    return Overview(
        mission=mission,
        brief=tx.config.brief,
        specs={spec.id: spec for spec, _ in outline},
        depends_on={spec.id: tuple(filter(shown.__contains__, links.depends_on)) for spec, links in outline},
        merging=tuple(row.id for row in tx.due("landing")),
        stints=tuple(sorted((stint for stint in stints if stint.feature in shown), key=lambda stint: stint.start)),
        events=tuple(tx.latest(MISSION_EVENTS)),
        notes=tuple(event for event in changes if isinstance(event.data, Note) and event.feature is None)[-20:],
        steps=tx.state.steps,
        seconds=tx.state.seconds,
    )


def of_feature(tx: MissionTransaction, feature: str) -> Dossier:
    mission, links = status.view(tx), tx.links(feature)
    return Dossier(
        mission=mission,
        spec=tx.spec(feature),
        state=status.shown(tx.row(feature).state, is_live=status.is_running(tx)),
        depends_on=links.depends_on,
        dependants=links.dependants,
        events=tuple(tx.latest(FEATURE_EVENTS, feature=feature)),
        last_event=tx.last_event,
    )


def _stints(tx: MissionTransaction, events: Sequence[Event], *, is_live: bool) -> Iterator[Stint]:
    """Find each worker's time span. A process that dies logs no end, so its spans end at the last event it logged."""
    unfinished: dict[str, Stint] = {}

    def close_all(time: float, result: FeatureStatus) -> Iterator[Stint]:
        end = datetime.fromtimestamp(time, UTC)
        yield from (stint.replace(end=max(end, stint.start), result=result) for stint in unfinished.values())
        unfinished.clear()

    for event in (event for event in events if not isinstance(event.data, Note)):
        data, feature = event.data, event.feature or ""
        if not isinstance(data, FeatureChanged):
            yield from close_all(tx.time_of(event.id - 1), "pending") if unfinished else ()
            continue
        if stint := unfinished.pop(feature, None):
            result = "pending" if data.status == "running" else data.status
            yield stint.replace(end=event.time, result="completed" if data.merging else result)
        if data.status == "running" and not data.merging:
            unfinished[feature] = Stint(
                feature=feature, attempt=data.attempt, start=event.time, end=event.time, result="running"
            )
    yield from close_all(tx.now, "running") if is_live else close_all(tx.time_of(tx.last_event), "pending")
