"""The orchestrator's own bookkeeping. Users see only a `Mission`, which is made from it."""

from typing import Literal

from pydantic import Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.mission import FeatureState, MissionStatus, Question
from fleet_rlm.domain.step import Usage

Phase = Literal["queued", "held", "ended", "landing", "asking", "closed"]
"""Who has the next move: any worker, one worker, the coordinator, the merge queue, a person, or nobody."""


class Links(Frozen):
    depends_on: tuple[str, ...] = ()
    dependants: tuple[str, ...] = ()


class Track(Frozen):
    """Where one feature is."""

    state: FeatureState
    position: int
    rank: int = 0
    """The length of the longest chain of features that it starts."""
    needs: int = 0
    """How many of its dependencies have yet to land."""
    phase: Phase = "queued"
    holder: str | None = None
    """The process that works on it."""
    turn: int = 0
    """Rises with each claim, and so fences out every earlier holder."""
    failures: int = 0
    conflicts: int = 0
    limit: str | None = None
    """The one that it failed on."""
    guidance: tuple[str, ...] = ()
    """What people have said, for all its later workers."""
    question: Question | None = None

    @property
    def id(self) -> str:
        return self.state.id


class Standing(Frozen):
    """Where a mission is."""

    status: MissionStatus = "running"
    reason: str | None = None
    runner: str | None = None
    """The process that coordinates it. No other lands anything."""
    halted: bool = False
    """It waits because something failed, such as the model, and would most likely fail again."""
    tip: str
    landing: dict[str, str] = Field(default_factory=dict)
    """The commits of a move that is decided, by feature and in order. The branch may or may not have made it."""
    shared: str | None = None
    """The commit that the bundles lead to."""
    bundles: int = 0
    usage: Usage = Usage()
    largest: Usage = Usage()
    """Of the model calls so far."""
    steps: int = 0
    seconds: float = 0
    questions: int = 0
    hold_until: float = 0
    """By the database's clock. The provider has asked for no calls before it."""
