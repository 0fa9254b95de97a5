"""The way into the orchestrator: starts, resumes, reads and edits missions by their ids.

The runner loads DSPy, so it is imported only when a mission is to run.
"""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

from fleet_rlm.app_context import ReloadableApp
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Listener, Notify
from fleet_rlm.domain.mission import FINISHED, Asker, Limits, Mission
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.domain.views import BaseStatus
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator import base_branch
from fleet_rlm.orchestrator.background import BackgroundMissions
from fleet_rlm.orchestrator.controls import Control
from fleet_rlm.orchestrator.start import ids
from fleet_rlm.orchestrator.start.request import AnyPath, Features, MissionRequest, plan_of, with_loans
from fleet_rlm.orchestrator.views import status

if TYPE_CHECKING:
    from fleet_rlm.orchestrator.runner import MissionRunner

Args = TypeVarTuple("Args")
T = TypeVar("T")


class MissionService:
    def __init__(self, app: ReloadableApp, listener: Listener | None, asker: Asker | None) -> None:
        self._app, self._listener, self.asker = app, listener, asker
        self.background = BackgroundMissions(app, listener)

    def plan_for(
        self, features: Features | None, task: str | None, issue: str | None, repo: AnyPath
    ) -> tuple[Plan, AnyPath, str | None]:
        """Return the plan to run, its repository, and the issue's own URL if it comes from one."""
        if issue is None:
            return plan_of(features, task), repo, None
        from fleet_rlm.orchestrator.start import issues

        return issues.read(self._app.current, issue, features, task, repo)

    def start(self, mission: str | None, request: MissionRequest, *, wait: bool) -> Mission:
        mission = ids.checked(ids.new_id() if mission is None else mission)
        if wait:
            config, plan, remote = request.resolve(self._app.current)
            self._runner(mission).start(config, plan, remote)
        else:
            self.background.start(mission, request)
        return self.get(mission)

    def resume(
        self,
        mission: str,
        limits: Mapping[str, float | None],
        *,
        push: bool,
        new_model: bool,
        wait: bool,
        first: Control | None = None,
    ) -> Mission:
        """Check that all that was lent is still there, store the names of what is lent anew, and go on."""
        from fleet_rlm.orchestrator.dispatch.joining_machine import adopt_clone

        adopt_clone(self._app.current, self._app.store, ids.checked(mission))
        with self._app.store.edit(mission) as tx:
            if (first or tx.state.status not in FINISHED) and not status.is_running(tx):
                tx.config = with_loans(self._app.current, tx.config, tx.config.limits.with_changes(limits))
        if wait:
            self._runner(mission).resume(limits, push=push, new_model=new_model, first=first)
        else:
            self.background.resume(mission, limits, push=push, new_model=new_model, first=first)
        return self.get(mission)

    def sync_control(self, mission: str, onto: str | None) -> Control:
        """Find the commit to sync with, fetching if need be, and return the control that begins the sync."""
        config = self.read(mission, lambda tx: tx.config)
        remote = self._app.current.remote_of(config) if config.url else None
        commit, name = base_branch.target(config, onto, self._app.current.home / "clones", remote)
        return lambda tx: base_branch.begin_sync(tx, commit, name, may_go_back=onto is not None)

    def base_status(self, mission: str) -> BaseStatus:
        return base_branch.status(*self.read(mission, lambda tx: (tx.config, tx.state.tip)))

    def amend(self, mission: str, features: Features | None, task: str | None) -> Mission:
        from fleet_rlm.orchestrator.amendments import amend

        return self.edit(mission, amend, self._app.current, plan_of(features, task), task is not None)

    def work(self, slots: int, stop: threading.Event, on_note: Notify) -> None:
        """Work on the missions in the shared database, until `stop` is set or Ctrl-C is pressed."""
        from fleet_rlm.orchestrator.dispatch.polling import RemoteWorker
        from fleet_rlm.orchestrator.temporal_worker import TemporalWorker

        app = self._app.current
        if not app.settings.database_url:
            raise FleetError("A worker joins through PostgreSQL. Set FLEET_RLM_DATABASE_URL to the missions' database.")
        if Limits().with_changes({"workers": slots}).workers < 1:
            raise FleetError("A worker with no slot would do nothing. Give --workers at least 1.")
        make_worker = TemporalWorker if app.settings.temporal_address else RemoteWorker
        worker = make_worker(app, self._app.store, slots, on_note)
        interruptibly(lambda: worker.serve(stop), stop)

    def wait(self, mission: str, timeout: float | None) -> Mission:
        self.background.wait(mission, timeout)
        return self.get(mission)

    def get(self, mission: str) -> Mission:
        return self.read(mission, status.view)

    def page(self, limit: int | None, after: str | None) -> list[Mission]:
        return [self.get(mission) for mission in ids.page(self._app.store.ids(), limit, after)]

    def read(self, mission: str, view: Callable[[MissionTransaction, *Args], T], *args: *Args) -> T:
        """Call a function of `views` on the mission as it is at one moment."""
        with self._app.store.read(ids.checked(mission)) as tx:
            return view(tx, *args)

    def edit(self, mission: str, control: Callable[[MissionTransaction, *Args], None], *args: *Args) -> Mission:
        """Call a function of `controls` in one transaction, and return the changed mission."""
        with self._app.store.edit(ids.checked(mission)) as tx:
            control(tx, *args)
        return self.get(mission)

    def _runner(self, mission: str) -> "MissionRunner":
        from fleet_rlm.orchestrator.runner import MissionRunner

        return MissionRunner(self._app.current, self._app.store, mission, self._listener, self.asker)
