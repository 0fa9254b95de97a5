"""A worker is anything that turns a feature into a tree and a handoff."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Protocol

from fleet_rlm.domain.attempt import Attempt, Outcome, Snapshot
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.repository import Repository


class OpenTask(Protocol):
    def __call__(self, programs: Sequence[Path] = ()) -> AbstractContextManager[tuple[Task[Outcome], SandboxSession]]:
        """Open a sandbox with the attempt's files, and give the prompt, the tools and the verifier's check for it.

        `programs` are files and folders of this machine that the worker needs there.
        """


@dataclass(frozen=True)
class AttemptContext:
    """What the orchestrator gives a worker for one attempt."""

    feature: Feature
    attempt: Attempt
    """As it was at its last checkpoint."""
    is_fresh: bool
    """No attempt has failed since the feature was queued or retried."""
    max_steps: int
    model: Model
    """It keeps to the mission's and the attempt's limits, and stores the usage of each call."""
    step_model: Model
    """The same for replies that the worker passes to `checkpoints`, which stores each with its usage."""
    checkpoints: Checkpoints
    open_task: OpenTask
    verifier: Verifier
    stop: Event
    report: Report


class Worker(Protocol):
    def check(self, feature: Feature, repository: Repository) -> None:
        """Raise `FleetError` for a feature that this worker could never do. It runs before the mission is stored."""

    def run(self, context: AttemptContext) -> tuple[Outcome, Snapshot | None]:
        """Work until the attempt ends, and return its outcome, which holds the handoff, and its files.

        A `Pause` leaves the attempt to be resumed, and `Unanswered` makes it wait for a person.
        """
