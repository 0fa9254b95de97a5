"""What the web pages show of a mission (`Overview`) and of one feature (`Dossier`)."""

from datetime import datetime

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.events import Event
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import FeatureState, FeatureStatus, Mission


class Stint(Frozen):
    """The time for which one worker held one feature without a break."""

    feature: str
    attempt: int
    start: datetime
    end: datetime
    result: FeatureStatus
    """`completed` if it passed its work on, and `running` while it lasts."""


class Overview(Frozen):
    mission: Mission
    brief: str
    specs: dict[str, Feature]
    """The specs of the features and the reviews, in the plan's order."""
    depends_on: dict[str, tuple[str, ...]]
    merging: tuple[str, ...]
    """The features in the merge queue."""
    stints: tuple[Stint, ...]
    events: tuple[Event, ...]
    """The last 200 events."""
    notes: tuple[Event, ...]
    """The last 20 notes on the mission as a whole."""
    steps: int
    seconds: float


class Dossier(Frozen):
    mission: Mission
    spec: Feature
    state: FeatureState
    depends_on: tuple[str, ...]
    dependants: tuple[str, ...]
    events: tuple[Event, ...]
    """Its last 3,000 events."""
    last_event: int
    """The id of the whole mission's last event."""
