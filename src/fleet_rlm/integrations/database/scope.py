"""Limits what one process may reach of a database that others share."""

from pathlib import Path

from fleet_rlm.domain.chat import Chat
from fleet_rlm.domain.errors import ForbiddenError
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.domain.store import Place, Scope

Work = MissionConfig | Chat | PendingPlan


class Restriction:
    def __init__(self) -> None:
        self.scope: Scope | None = None

    def allows(self, work: Work) -> bool:
        return not self._reason(work)

    def check(self, id_: str, work: Work) -> None:
        if reason := self._reason(work):
            raise ForbiddenError(f"{id_} {reason}, so this server does not show it. Use the command line.")

    def _reason(self, work: Work) -> str:
        if self.scope is None:
            return ""
        if isinstance(work, PendingPlan):  # It has no clone yet if it is on a URL.
            return self.scope(Place(repo, None, ())) if (repo := Path(work.repo)).is_absolute() else ""
        if isinstance(work, Chat):
            return self.scope(Place(work.repo, work.url, work.context_paths))
        return self.scope(Place(work.first_repo or work.repo, work.url, work.context))
