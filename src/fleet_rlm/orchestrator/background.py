"""Missions that run in threads of this process while their caller does something else."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fleet_rlm.app_context import ReloadableApp
from fleet_rlm.domain.errors import BusyError, ConflictError, FleetError, ForbiddenError, NotFoundError
from fleet_rlm.domain.events import Listener, Note, Notify
from fleet_rlm.domain.mission import FINISHED, Mission
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.controls import Control
from fleet_rlm.orchestrator.start.request import MissionRequest
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model import budget

if TYPE_CHECKING:
    from fleet_rlm.orchestrator.runner import MissionRunner
    from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes

MAX_MISSIONS = 16
SWEEP_SECONDS = 1
"""How often a server looks for missions to resume."""


class BackgroundMissions:
    def __init__(self, app: ReloadableApp, listener: Listener | None) -> None:
        self._app, self._listener = app, listener
        self._runners: dict[Future[None], MissionRunner] = {}
        self._idle_sandboxes: dict[str, IdleSandboxes] = {}
        self._lock, self._serving = threading.Lock(), False
        self._on_note: Notify = lambda _: None

    def running(self) -> list[str]:
        with self._lock:
            return [runner.mission for future, runner in self._runners.items() if not future.done()]

    def start(self, mission: str, request: MissionRequest) -> None:
        """Start a mission, and return once it is stored. The same request under the same id starts nothing new."""
        if self._stored_digest(mission) == request.digest:
            return
        config, plan, remote = request.resolve(self._app.current)
        try:
            self._launch(mission, lambda runner: runner.start(config, plan, remote))
        except ConflictError:
            if self._stored_digest(mission) != request.digest:
                raise

    def resume(
        self,
        mission: str,
        limits: Mapping[str, float | None],
        *,
        push: bool,
        new_model: bool,
        first: Control | None = None,
    ) -> None:
        self._launch(mission, lambda runner: runner.resume(limits, push=push, new_model=new_model, first=first))

    def wait(self, mission: str, timeout: float | None) -> None:
        with self._lock:
            futures = [future for future, runner in self._runners.items() if runner.mission == mission]
        wait(futures, timeout)

    def stop(self, missions: Collection[str]) -> None:
        """Stop these missions, each at a point from which `resume` goes on."""
        with self._lock:
            runners = {future: runner for future, runner in self._runners.items() if runner.mission in missions}
        for runner in runners.values():
            runner.stop.set()
        wait(runners)

    def close(self) -> None:
        self.stop(self.running())
        for idle in list(self._idle_sandboxes.values()):
            idle.close()

    @contextmanager
    def serving(self, may_run: Callable[[Mission], bool], on_note: Notify) -> Iterator[None]:
        self._serving, self._on_note, stop = True, on_note, threading.Event()
        tried: dict[str, int] = {}

        def keep_sweeping() -> None:
            while not stop.wait(SWEEP_SECONDS):
                with suppress(FleetError):  # The database may come back.
                    self._sweep(may_run, tried, also_halted=False)

        self._sweep(may_run, tried, also_halted=True)
        sweeper = in_background(keep_sweeping)
        try:
            yield
        finally:
            stop.set()
            wait([sweeper])
            self.close()
            self._serving = False

    def _sweep(self, may_run: Callable[[Mission], bool], tried: dict[str, int], *, also_halted: bool) -> None:
        """Resume what a server left unfinished. `tried` has each mission's last event at the last try."""
        for id_ in reversed(self._app.store.ids("running", "waiting")):
            with self._app.store.read(id_) as tx:
                if tried.get(id_) == tx.last_event or (tx.state.halted and not also_halted):
                    continue
                if not tx.config.served or status.is_running(tx) or not can_go_on(tx):
                    continue
                mission = status.view(tx)
            try:
                if mission.repo.exists() and may_run(mission):  # It may be another machine's.
                    self.resume(id_, {}, push=False, new_model=False)
                    self._on_note(f"Resumed mission {id_}.")
            except (BusyError, ConflictError):
                continue
            except FleetError as error:
                self._on_note(f"Mission {id_} cannot be resumed: {error}")
            tried[id_] = tx.last_event

    def _stored_digest(self, mission: str) -> str | None:
        with suppress(NotFoundError, ForbiddenError), self._app.store.read(mission) as tx:
            return tx.config.request
        return None

    def _launch(self, mission: str, job: "Callable[[MissionRunner], None]") -> None:
        from fleet_rlm.orchestrator.runner import MissionRunner  # It loads DSPy.

        started: Future[None] = Future()
        runner = MissionRunner(
            self._app.current, self._app.store, mission, self._listener, None, self._serving, started
        )

        def work() -> None:
            try:
                job(runner)
            except Exception as error:
                if started.done():
                    self._record_failure(mission, error)
                raise

        with self._lock:
            self._runners = {future: other for future, other in self._runners.items() if not future.done()}
            if len({other.mission for other in self._runners.values()} - {mission}) >= MAX_MISSIONS:
                raise BusyError(f"This process runs {MAX_MISSIONS} missions, which is its limit. Wait for one to end.")
            active = {other.mission for other in self._runners.values()}
            kept = {id_: idle for id_, idle in self._idle_sandboxes.items() if id_ in active or not idle.is_empty}
            runner.idle_sandboxes = kept.setdefault(mission, runner.idle_sandboxes)
            self._idle_sandboxes = kept
            self._runners[future := in_background(work)] = runner
        wait([started, future], return_when=FIRST_COMPLETED)
        if not started.done():
            future.result()

    def _record_failure(self, mission: str, error: Exception) -> None:
        """Put an error into the mission's own record, since no caller is there to catch it."""
        text = encodable(str(error) if isinstance(error, FleetError) else f"fleet-rlm failed: {error!r}")
        self._on_note(f"Mission {mission}: {text}")
        with suppress(FleetError), self._app.store.edit(mission) as tx:
            if tx.state.status == "running" and not status.is_running(tx):
                schedule.set_mission_status(tx, "waiting", text)
                tx.update(halted=True)
            elif not tx.state.halted:
                tx.log(None, Note(text=text))


def can_go_on(tx: MissionTransaction) -> bool:
    """Say whether a mission has work that needs neither a person's answer nor a higher budget."""
    if tx.state.status in FINISHED:
        return False
    if schedule.has_work_under_way(tx):
        return True
    if tx.due("queued", 1):
        return not budget.spent(tx.config.limits, tx.state)
    return not tx.due("asking", 1)
