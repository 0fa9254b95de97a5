"""What the orchestrator needs from a database."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from fleet_rlm.domain.events import Event, Happening
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import Attempt, FeatureState, Mission, MissionStatus, Order, Question
from fleet_rlm.domain.step import Step, Usage


class Store(Protocol):
    """Each method is one transaction, and raises `FleetError` for an unknown mission or a failing database."""

    def create(self, mission: str, order: Order, specs: Sequence[Feature]) -> None: ...

    def delete(self, mission: str) -> None: ...

    def ids(self) -> list[str]:
        """Newest first."""

    def mission(self, mission: str) -> Mission: ...

    def order(self, mission: str) -> Order: ...

    def features(self, mission: str) -> list[Feature]: ...

    def usage(self, mission: str) -> Usage: ...

    def set_order(self, mission: str, order: Order) -> None: ...

    def set_status(self, mission: str, status: MissionStatus, reason: str | None = None) -> None: ...

    def set_feature(self, mission: str, state: FeatureState, question: Question | None = None) -> None: ...

    def attempt(self, mission: str, feature: str, number: int) -> Attempt | None: ...

    def steps(self, mission: str, feature: str, number: int) -> list[Step]: ...

    def checkpoint(self, attempt: Attempt, history: Sequence[Step] = ()) -> None:
        """Save an attempt, and those steps of its history that are not yet stored."""

    def append(self, mission: str, feature: str | None, data: Happening) -> Event:
        """Log an event. A reply's usage is added to the mission's."""

    def events(self, mission: str) -> Iterator[Event]: ...
