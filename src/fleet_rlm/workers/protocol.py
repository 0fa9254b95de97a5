"""A feature that a program performs in the place of a worker: a round of a refactoring project."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Protocol

from fleet_rlm.domain.attempt import Attempt, Outcome, Snapshot
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.step import Reply
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.repository import Repository

if TYPE_CHECKING:
    from fleet_rlm.runtime.model.protocol import Prompt


@dataclass(frozen=True)
class LentModel:
    """Its calls count against the mission's budget."""

    call: "Callable[[Prompt], Reply]"
    context_tokens: int | None

    def complete(self, prompt: "Prompt") -> Reply:
        return self.call(prompt)


@dataclass(frozen=True)
class AttemptContext:
    feature: Feature
    attempt: Attempt
    is_fresh: bool
    """No attempt has failed since the feature was queued or retried."""
    model: LentModel
    max_steps: int
    verifier: Verifier
    stop: Event
    report: Report


class Worker(Protocol):
    def check(self, feature: Feature, repository: Repository) -> None:
        """Before the mission is stored."""

    def perform(self, context: AttemptContext) -> tuple[Outcome, Snapshot | None]: ...
