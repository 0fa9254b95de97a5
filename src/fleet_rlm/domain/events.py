"""All that happens in a mission, as an append-only log."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.mission import FeatureStatus, MissionStatus, UserDecision
from fleet_rlm.domain.review import Role
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.verdict import Verdict


class Note(Frozen):
    kind: Literal["note"] = "note"
    text: str


class MissionChanged(Frozen):
    kind: Literal["mission"] = "mission"
    status: MissionStatus
    usage: Usage = Usage()
    """What the mission has used so far."""
    reason: str | None = None


class FeatureChanged(Frozen):
    kind: Literal["feature"] = "feature"
    status: FeatureStatus
    attempt: int
    commit: str | None = None
    reason: str | None = None
    merging: bool = False
    """Whether it is verified, and in the merge queue."""
    machine: str | None = None
    """Where its worker is, if not in the process that runs the mission."""
    role: Role | None = None
    """Set where it is one of the mission's reviews, and no feature."""


class Replied(Frozen):
    kind: Literal["reply"] = "reply"
    step: int
    text: str
    usage: Usage


class ToolCalled(Frozen):
    kind: Literal["tool_call"] = "tool_call"
    step: int
    tool: str
    args: dict[str, Any]

    @property
    def gist(self) -> str:
        """The argument that says most about the call."""
        names = ("command", "pattern", "path", "id", "question", "code")
        return str(next((self.args[name] for name in names if name in self.args), ""))


class ToolReturned(Frozen):
    kind: Literal["tool_result"] = "tool_result"
    step: int
    tool: str
    output: str


class Checking(Frozen):
    """The verifier or the set-up phase starts a command."""

    kind: Literal["check"] = "check"
    what: str
    command: str

    @property
    def text(self) -> str:
        return f"{self.what}: {self.command}"


class Judged(Frozen):
    kind: Literal["verdict"] = "verdict"
    verdict: Verdict


class Decided(Frozen):
    kind: Literal["decision"] = "decision"
    decision: UserDecision


EventData = Note | MissionChanged | FeatureChanged | Replied | ToolCalled | ToolReturned | Checking | Judged | Decided
Report = Callable[[EventData], None]
Notify = Callable[[str], None]


class Event(Frozen):
    id: int
    time: datetime
    mission: str
    feature: str | None
    data: Annotated[EventData, Field(discriminator="kind")]


Listener = Callable[[Event], None]


class EventPage(Frozen):
    events: tuple[Event, ...]
    is_current: bool
    """Whether no later event exists yet."""
    is_last: bool
    """Whether none will come either, since the mission has ended."""
