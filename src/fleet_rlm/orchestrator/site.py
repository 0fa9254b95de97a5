"""All that a running mission works with. The facade puts it together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

from fleet_rlm.domain.events import Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import Order
from fleet_rlm.domain.skill import Skill
from fleet_rlm.domain.store import Store
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.mirror import Mirror


@dataclass(frozen=True)
class Site:
    mission: str
    order: Order
    store: Store
    mirror: Mirror
    environments: Environments
    verifier: Verifier
    skills: Skills
    tools: Sequence[Callable[..., Any]]
    network: bool
    model: Callable[[str, int], Model]
    """For a feature and the number of an attempt."""
    reporter: Callable[[str | None], Report]
    """For a feature, or the mission itself."""
    stop: Event

    def skill_for(self, feature: Feature) -> Skill:
        return self.skills.get(feature.skill_name or self.order.skill)
