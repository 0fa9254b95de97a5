"""A mission as people read it: its overview, its transcript and its diff."""

from datetime import datetime

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.events import Event
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import FeatureState, FeatureStatus, Mission
from fleet_rlm.domain.review import Opinion
from fleet_rlm.domain.step import ToolCall, Usage
from fleet_rlm.domain.verdict import Verdict

MAX_DIFF = 2 * 2**20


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


class HandoffRecord(Frozen):
    feature: str
    attempt: int
    result: str
    handoff: Handoff
    verdict: Verdict | None


class StepRecord(Frozen):
    text: str
    calls: tuple[ToolCall, ...]
    fault: str | None
    usage: Usage
    results: tuple[str, ...]
    note: str


class AttemptRecord(Frozen):
    number: int
    start: str
    usage: Usage
    seconds: float
    instructions: str
    assignment: str
    steps: tuple[StepRecord, ...]
    result: str | None = None
    reason: str | None = None
    handoff: Handoff | None = None
    verdict: Verdict | None = None
    opinion: Opinion | None = None


class FeatureRecord(Frozen):
    id: str
    attempts: tuple[AttemptRecord, ...]


class Transcript(Frozen):
    mission: str
    features: tuple[FeatureRecord, ...]


class BaseStatus(Frozen):
    """How a mission's branch stands to the branch that it began on."""

    branch: str | None
    """That branch's name, if it is known."""
    behind: int = 0
    """How many of its commits the mission's branch lacks."""
    conflicts: tuple[str, ...] = ()
    """Up to 100 files that would conflict in a merge. Tests are not run to find that out."""
    is_merged: bool = False
    """Whether it has all of the mission's commits."""


class Diff(Frozen):
    base: str
    """The commit that the patch applies to."""
    patch: str = ""
    truncated: bool = False
    """The patch is cut after 2 MB."""
