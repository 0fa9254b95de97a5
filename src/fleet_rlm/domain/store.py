"""What the orchestrator needs from a database. An unknown mission or a failing database raises `FleetError`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from fleet_rlm.domain.attachments import PlanAttachments
from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.chat import ChatEvent, ChatEventData, ChatState, Exchange
from fleet_rlm.domain.events import Event, EventData
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig, MissionStatus
from fleet_rlm.domain.progress import FeatureRow, Links, MissionState, Phase
from fleet_rlm.domain.step import Step


class MissionTransaction(Protocol):
    """One mission, within one transaction."""

    mission: str
    now: float
    """By the database's clock, the only one that machines share."""
    created_at: float
    state: MissionState
    config: MissionConfig
    last_event: int

    def update(self, **changes: object) -> None:
        """Change the standing."""

    def log(self, feature: str | None, data: EventData) -> None:
        """Ids rise by one, in the order of commits, so a reader that asks for later ones misses none."""

    def events(self, after: int) -> list[Event]:
        """A page of them."""

    def latest(self, limit: int, *, feature: str | None = None, kinds: Sequence[str] = ()) -> list[Event]:
        """The last events, or the last of one feature or of some kinds, oldest first."""

    def time_of(self, event: int) -> float: ...

    def spec(self, feature: str) -> Feature: ...

    def outline(self) -> list[tuple[Feature, Links]]:
        """Every spec and its links, in the plan's order."""

    def links(self, feature: str) -> Links: ...

    def row(self, feature: str) -> FeatureRow: ...

    def rows(self, group: str | None = None) -> list[FeatureRow]:
        """In the plan's order."""

    def groups_ready_for_review(self) -> list[str]:
        """Those in which something is due and nothing is at work."""

    def add(self, spec: Feature, links: Links, row: FeatureRow) -> FeatureRow:
        """At the end of the plan, under the first free id that begins with the spec's."""

    def link(self, feature: str, links: Links) -> None: ...

    def attachments(self) -> PlanAttachments: ...

    def due(self, phase: Phase, limit: int | None = None) -> list[FeatureRow]:
        """Those in a phase that need no other feature, longest chain first."""

    def put(self, row: FeatureRow) -> None: ...

    def attempt(self, feature: str, number: int) -> Attempt | None: ...

    def steps(self, feature: str, number: int) -> list[Step]: ...

    def checkpoint(self, attempt: Attempt, history: Sequence[Step] = ()) -> None:
        """Save an attempt, and those steps of its history that are not yet stored."""

    def prompt(self, feature: str, number: int) -> tuple[str, str]:
        """An attempt's instructions and assignment."""

    def set_prompt(self, attempt: Attempt, instructions: str, assignment: str) -> None: ...

    def part(self, bundle: int, number: int) -> bytes | None: ...

    def add_part(self, bundle: int, number: int, data: bytes) -> None:
        """Part 0 begins the bundle anew."""

    def alive(self, processes: Iterable[str | None]) -> set[str]: ...


class ChatTransaction(Protocol):
    """One chat, within one transaction."""

    state: ChatState
    """Its snapshot comes without the pack, and a new one is stored with it."""

    @property
    def is_held(self) -> bool:
        """Whether a live process has it open."""

    def pack(self) -> bytes: ...

    def steps(self) -> list[Step]: ...

    def add_steps(self, history: Sequence[Step]) -> None:
        """Those of the whole history that are not yet stored."""

    def log(self, data: ChatEventData) -> ChatEvent: ...

    def events(self, after: int) -> list[ChatEvent]:
        """A page of them."""

    def add_exchange(self, exchange: Exchange) -> None: ...

    def exchanges(self, after: int, limit: int) -> list[Exchange]:
        """Less the first `after`."""


class Chats(Protocol):
    def create(self, state: ChatState) -> None: ...

    def read(self, chat: str) -> AbstractContextManager[ChatTransaction]: ...

    def edit(self, chat: str) -> AbstractContextManager[ChatTransaction]: ...

    def delete(self, chat: str) -> None: ...

    def ids(self, idle_for: float | None = None) -> list[str]:
        """The last to be used first."""


class Store(Protocol):
    @property
    def chats(self) -> Chats: ...

    @property
    def is_shared(self) -> bool:
        """Whether other machines can reach it."""

    def create(
        self,
        mission: str,
        config: MissionConfig,
        mission_state: MissionState,
        plan: Sequence[tuple[Feature, Links, FeatureRow]],
        attachments: PlanAttachments | None = None,
    ) -> None: ...

    def read(self, mission: str) -> AbstractContextManager[MissionTransaction]:
        """As it was at one moment. It holds up no writer."""

    def edit(self, mission: str) -> AbstractContextManager[MissionTransaction]:
        """One at a time for a mission, across all processes. Nothing is kept if the block raises."""

    def delete(self, mission: str) -> None: ...

    def ids(self, *statuses: MissionStatus, idle_for: float | None = None) -> list[str]:
        """Newest first; all of them, or those with a status that have not changed for so many seconds."""

    def process_lease(self, *, worker: bool = False) -> AbstractContextManager[str]:
        """A new process id, which counts as alive until the block or the process ends."""

    def has_workers(self) -> bool:
        """Whether any `fleet-rlm worker` is alive."""

    def compact(self) -> None:
        """Give back the room of deleted missions."""
