"""Reads a mission for a page. The time that it takes hardly grows with the workers' steps."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from fleet_rlm.domain.events import Event, FeatureChanged, Note
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.domain.overview import Dossier, Overview, Stint
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.orchestrator.views import status

RECENT, OF_A_FEATURE, LANDMARKS = 200, 3000, 20_000


def of_mission(tx: MissionTransaction) -> Overview:
    outline, mission = tx.outline(), status.view(tx)
    landmarks = tx.latest(LANDMARKS, kinds=("feature", "mission", "note"))
    stints = _stints(tx, landmarks, is_live=mission.status == "running")
    return Overview(
        mission=mission,
        brief=tx.config.brief,
        specs={spec.id: spec for spec, _ in outline},
        depends_on={spec.id: links.depends_on for spec, links in outline},
        merging=tuple(it.id for it in tx.due("landing")),
        stints=tuple(sorted(stints, key=lambda it: it.start)),
        events=tuple(tx.latest(RECENT)),
        notes=tuple(it for it in landmarks if isinstance(it.data, Note) and it.feature is None)[-20:],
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
        events=tuple(tx.latest(OF_A_FEATURE, feature=feature)),
        last_event=tx.last_event,
    )


def _stints(tx: MissionTransaction, events: Sequence[Event], *, is_live: bool) -> Iterator[Stint]:
    """A process that dies logs no end. Its stints last until the event before the next start."""
    open_: dict[str, Stint] = {}

    def close_all(time: float, result: FeatureStatus) -> Iterator[Stint]:
        end = datetime.fromtimestamp(time, UTC)
        yield from (it.replace(end=max(end, it.start), result=result) for it in open_.values())
        open_.clear()

    for event in (it for it in events if not isinstance(it.data, Note)):
        data, feature = event.data, event.feature or ""
        if not isinstance(data, FeatureChanged):
            yield from close_all(tx.time_of(event.id - 1), "pending") if open_ else ()
            continue
        if stint := open_.pop(feature, None):
            yield stint.replace(end=event.time, result="completed" if data.merging else _result(data))
        if data.status == "running" and not data.merging:
            open_[feature] = Stint(
                feature=feature, attempt=data.attempt, start=event.time, end=event.time, result="running"
            )
    yield from close_all(tx.now, "running") if is_live else close_all(tx.time_of(tx.last_event), "pending")


def _result(change: FeatureChanged) -> FeatureStatus:
    return "pending" if change.status == "running" else change.status
