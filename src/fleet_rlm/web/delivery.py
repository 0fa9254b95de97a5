"""What a person can do with a mission's branch: take it, bring it up to date, or open a pull request."""

from dataclasses import dataclass

from fleet_rlm.domain.errors import ForbiddenError
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.views import BaseStatus
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.workspace.repository import Repository


@dataclass(frozen=True)
class Delivery:
    has_landed: bool
    refusal: str | None
    """Why this server hands out nothing of the mission, and does no work on it."""
    problem: str | None = None
    """Why the branch cannot be taken."""
    base: BaseStatus | None = None
    """None while the mission runs, since it cannot be synced then and its page is fetched often."""
    remotes: tuple[str, ...] = ()
    """Those of the user's checkout."""


def of(server: ServerContext, mission: Mission) -> Delivery:
    has_landed = any(feature.commit for feature in mission.features)
    refusal = None
    try:
        server.check_access(mission)
    except ForbiddenError as error:
        refusal = str(error)
    if not has_landed or mission.status == "running":
        return Delivery(has_landed, refusal)
    if not (mission.repo / ".git").exists() and not (mission.repo / "HEAD").exists():
        return Delivery(has_landed, refusal, f"The mission's repository, {mission.repo}, is not on this machine.")
    with server.store.read(mission.id) as tx:
        repository, tip = Repository(mission.repo), tx.state.tip
    base = server.fleet.base_status(mission.id)
    if problem := landing.deleted_branch_note(repository, mission.id, tip):
        return Delivery(has_landed, refusal, problem, base)
    return Delivery(has_landed, refusal, None, base, () if mission.url else tuple(repository.remotes()))
