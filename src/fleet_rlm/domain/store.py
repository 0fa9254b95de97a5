"""What the rest of the program needs from a database. An unknown id or a failing database raises `FleetError`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.chat import ChatEvent, ChatEventData, ChatState, Exchange
from fleet_rlm.domain.events import Event, EventData
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig, MissionStatus, PlanAttachments
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.domain.progress import FeatureRow, Links, MissionState, Phase
from fleet_rlm.domain.step import Step


class Place(NamedTuple):
    """The files that a mission, a chat or a plan works on."""

    repo: Path
    url: str | None
    context: tuple[Path, ...]


Scope = Callable[[Place], str]
"""Says why work on a place is out of reach, as in "is on a repository outside …". It is empty for one within reach."""


class MissionTransaction(Protocol):
    """One mission, within one transaction."""

    mission: str
    now: float
    """The time by the database's clock, the only one that machines share."""
    created_at: float
    state: MissionState
    config: MissionConfig
    last_event: int

    def update(self, **changes: object) -> None:
        """Change fields of the mission's state."""

    def log(self, feature: str | None, data: EventData) -> None:
        """Add an event. Ids rise by one in the order of commits, so a reader that asks for later ones misses none."""

    def events(self, after: int) -> list[Event]:
        """Return one page of the events with a higher id."""

    def latest(self, limit: int, *, feature: str | None = None, kinds: Sequence[str] = ()) -> list[Event]:
        """Return the last events, or the last of one feature or of some kinds, oldest first."""

    def time_of(self, event: int) -> float: ...

    def spec(self, feature: str) -> Feature: ...

    def set_spec(self, spec: Feature) -> None: ...

    def outline(self) -> list[tuple[Feature, Links]]:
        """Return every spec with its links, in the plan's order."""

    def links(self, feature: str) -> Links: ...

    def row(self, feature: str) -> FeatureRow: ...

    def rows(self, group: str | None = None) -> list[FeatureRow]:
        """Return the rows of all features or of one group, in the plan's order."""

    def groups_ready_for_review(self) -> list[str]:
        """Return the groups in which a review is due and nothing is at work."""

    def add(self, spec: Feature, links: Links, row: FeatureRow) -> FeatureRow:
        """Append a feature to the plan, under the first free id that begins with the spec's."""

    def link(self, feature: str, links: Links) -> None: ...

    def attachments(self) -> PlanAttachments: ...

    def set_attachments(self, given: PlanAttachments) -> None: ...

    def due(self, phase: Phase, limit: int | None = None) -> list[FeatureRow]:
        """Return the features in a phase that wait for no other feature, longest chain first."""

    def put(self, row: FeatureRow) -> None: ...

    def put_all(self, rows: Sequence[FeatureRow]) -> None:
        """Store many rows, in few statements."""

    def attempt(self, feature: str, number: int) -> Attempt | None: ...

    def steps(self, feature: str, number: int) -> list[Step]: ...

    def checkpoint(self, attempt: Attempt, history: Sequence[Step] = ()) -> None:
        """Save an attempt, and those steps of its history that are not yet stored."""

    def replace_last_step(self, attempt: Attempt, history: Sequence[Step]) -> None:
        """Store the last step of a stored history anew."""

    def prompt(self, feature: str, number: int) -> tuple[str, str]:
        """Return an attempt's instructions and assignment."""

    def set_prompt(self, attempt: Attempt, instructions: str, assignment: str) -> None: ...

    def alive(self, processes: Iterable[str | None]) -> set[str]: ...


class ChatTransaction(Protocol):
    """One chat, within one transaction."""

    state: ChatState
    """Its snapshot is read without the pack. A new snapshot is stored with its pack."""

    @property
    def is_held(self) -> bool:
        """Whether a live process has it open."""

    def pack(self) -> bytes: ...

    def steps(self) -> list[Step]: ...

    def add_steps(self, history: Sequence[Step]) -> None:
        """Store those steps of the whole history that are not yet stored."""

    def log(self, data: ChatEventData) -> ChatEvent: ...

    def events(self, after: int) -> list[ChatEvent]:
        """Return one page of the events with a higher id."""

    def add_exchange(self, exchange: Exchange) -> None: ...

    def exchanges(self, after: int, limit: int) -> list[Exchange]:
        """Return up to `limit` exchanges, skipping the first `after`."""


class Chats(Protocol):
    def create(self, state: ChatState) -> None: ...

    def read(self, chat: str) -> AbstractContextManager[ChatTransaction]: ...

    def edit(self, chat: str) -> AbstractContextManager[ChatTransaction]: ...

    def delete(self, chat: str) -> None: ...

    def ids(self, idle_for: float | None = None) -> list[str]:
        """List the chats, most recently used first."""


class PlanTransaction(Protocol):
    """One pending plan, within one transaction."""

    plan: PendingPlan

    @property
    def is_held(self) -> bool:
        """Whether the process that owns it is alive."""

    def update(self, **changes: object) -> None: ...

    def files(self) -> dict[str, bytes]:
        """Return the files of its mission folder, by their relative paths."""

    def set_files(self, files: Mapping[str, bytes]) -> None: ...


class Plans(Protocol):
    def create(self, plan: PendingPlan, files: Mapping[str, bytes]) -> None:
        """Store a new plan with its files. Raises `ConflictError` if the id is in use."""

    def read(self, plan: str) -> AbstractContextManager[PlanTransaction]: ...

    def edit(self, plan: str) -> AbstractContextManager[PlanTransaction]: ...

    def delete(self, plan: str) -> None: ...

    def all(self) -> list[PendingPlan]: ...


class SharedFiles(Protocol):
    """The files of one repository that other machines fetch. A name always stands for the same content."""

    def names(self) -> set[str]: ...

    def put(self, name: str, file: IO[bytes]) -> None:
        """Store a file, whole or not at all."""

    def get(self, name: str, file: IO[bytes]) -> None:
        """Write a stored file's content."""


class Store(Protocol):
    @property
    def chats(self) -> Chats: ...

    @property
    def plans(self) -> Plans: ...

    @property
    def is_shared(self) -> bool:
        """Whether other machines can reach it."""

    def restrict(self, scope: Scope) -> None:
        """From now on, list only the work within a scope, and raise `ForbiddenError` for a read or write of other."""

    def is_in_use(self, mission: str) -> bool:
        """Tell whether a mission has this id, within the scope or not."""

    def create(
        self,
        mission: str,
        config: MissionConfig,
        mission_state: MissionState,
        plan: Sequence[tuple[Feature, Links, FeatureRow]],
        attachments: PlanAttachments | None = None,
    ) -> None: ...

    def read(self, mission: str) -> AbstractContextManager[MissionTransaction]:
        """Open a mission as it is at one moment, without blocking any writer."""

    def edit(self, mission: str) -> AbstractContextManager[MissionTransaction]:
        """Open a mission for writing, locked across all processes. Nothing is kept if the block raises."""

    def delete(self, mission: str) -> None:
        """Delete a mission, and its repository's shared files if no other mission uses them."""

    def shared_files(self, repository: str) -> SharedFiles: ...

    def ids(self, *statuses: MissionStatus, idle_for: float | None = None) -> list[str]:
        """List missions, newest first. They can be filtered by status, and by seconds since their last change."""

    def process_lease(self, *, worker: bool = False) -> AbstractContextManager[str]:
        """Yield a new process id, which counts as alive until the block or the process ends."""

    def has_workers(self) -> bool:
        """Whether any `fleet-rlm worker` is alive."""

    def compact(self) -> None:
        """Free the disk space of deleted missions."""
