"""All that a process needs to work on one mission."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fleet_rlm.domain.mission import Order
from fleet_rlm.domain.sandbox import Fittings
from fleet_rlm.domain.store import Store
from fleet_rlm.orchestrator.errand import Performer
from fleet_rlm.orchestrator.models import Models
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.mirror import Mirror


@dataclass(frozen=True)
class Site:
    mission: str
    process: str
    """Our own id in the store."""
    order: Order
    store: Store
    mirror: Mirror
    verifier: Verifier
    skills: Skills
    tools: Sequence[Callable[..., Any]]
    network: bool
    models: Models
    rounds: Callable[[], Performer]
    fittings: Fittings
    batch_concurrency: int
