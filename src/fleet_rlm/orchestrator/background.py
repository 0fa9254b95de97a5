"""Missions that run in threads of this process while their caller does something else."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import BusyError, ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import FINISHED, Mission
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.runner import Listener, MissionRunner
from fleet_rlm.orchestrator.start.request import MissionRequest
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model import budget

MAX_MISSIONS = 16
SWEEP = 1
"""Seconds between a server's looks for missions to resume."""


class Background:
    def __init__(self, app: AppContext, store: Store, listener: Listener | None) -> None:
        self.app, self._store, self._listener = app, store, listener
        self._turns: dict[Future[None], MissionRunner] = {}
        self._lock, self._serving = threading.Lock(), False
        self._tell: Callable[[str], None] = lambda _: None

    @property
    def missions(self) -> list[str]:
        with self._lock:
            return [turn.mission for future, turn in self._turns.items() if not future.done()]

    def start(self, mission: str, request: MissionRequest) -> None:
        """Returns once the mission is stored. The same wish under the same id starts nothing new."""
        if self._request_of(mission) == request.digest:
            return
        config, plan, remote = request.config(self.app)
        try:
            self._launch(mission, lambda turn: turn.start(config, plan, remote))
        except ConflictError:
            if self._request_of(mission) != request.digest:
                raise

    def resume(self, mission: str, limits: Mapping[str, float | None], *, push: bool, new_model: bool) -> None:
        self._launch(mission, lambda turn: turn.resume(limits, push=push, new_model=new_model))

    def wait(self, mission: str, timeout: float | None) -> None:
        with self._lock:
            futures = [future for future, turn in self._turns.items() if turn.mission == mission]
        wait(futures, timeout)

    def close(self) -> None:
        with self._lock:
            turns = dict(self._turns)
        for turn in turns.values():
            turn.stop.set()
        wait(turns)

    @contextmanager
    def serving(self, may_run: Callable[[Mission], bool], tell: Callable[[str], None]) -> Iterator[None]:
        self._serving, self._tell, stop = True, tell, threading.Event()
        tried: dict[str, int] = {}

        def keep() -> None:
            while not stop.wait(SWEEP):
                with suppress(FleetError):  # The database may come back.
                    self._sweep(may_run, tried, also_halted=False)

        self._sweep(may_run, tried, also_halted=True)
        keeper = in_background(keep)
        try:
            yield
        finally:
            stop.set()
            wait([keeper])
            self.close()
            self._serving = False

    def _sweep(self, may_run: Callable[[Mission], bool], tried: dict[str, int], *, also_halted: bool) -> None:
        for id_ in reversed(self._store.ids("running", "waiting")):
            with self._store.read(id_) as tx:
                if tried.get(id_) == tx.last_event or (tx.state.halted and not also_halted):
                    continue
                if not (tx.config.served and not status.is_running(tx) and _can_go_on(tx)):
                    continue
                mission = status.view(tx)
            try:
                if mission.repo.exists() and may_run(mission):  # It may be another machine's.
                    self.resume(id_, {}, push=False, new_model=False)
                    self._tell(f"Resumed mission {id_}.")
            except (BusyError, ConflictError):
                continue
            except FleetError as error:
                self._tell(f"Mission {id_} cannot be resumed: {error}")
            tried[id_] = tx.last_event

    def _request_of(self, mission: str) -> str | None:
        with suppress(NotFoundError), self._store.read(mission) as tx:
            return tx.config.request
        return None

    def _launch(self, mission: str, job: Callable[[MissionRunner], None]) -> None:
        begun: Future[None] = Future()
        turn = MissionRunner(self.app, self._store, mission, self._listener, None, self._serving, begun)

        def work() -> None:
            try:
                job(turn)
            except Exception as error:
                if begun.done():
                    self._failed(mission, error)
                raise

        with self._lock:
            self._turns = {future: it for future, it in self._turns.items() if not future.done()}
            if len({it.mission for it in self._turns.values()} - {mission}) >= MAX_MISSIONS:
                raise BusyError(f"This process runs {MAX_MISSIONS} missions, which is its limit. Wait for one to end.")
            self._turns[future := in_background(work)] = turn
        wait([begun, future], return_when=FIRST_COMPLETED)
        if not begun.done():
            future.result()

    def _failed(self, mission: str, error: Exception) -> None:
        """Nobody is there to catch it, so it goes into the mission's own record."""
        text = encodable(str(error) if isinstance(error, FleetError) else f"fleet-rlm failed: {error!r}")
        self._tell(f"Mission {mission}: {text}")
        with suppress(FleetError), self._store.edit(mission) as tx:
            if tx.state.status == "running" and not status.is_running(tx):
                schedule.set_mission_status(tx, "waiting", text)
                tx.update(halted=True)
            elif not tx.state.halted:
                tx.log(None, Note(text=text))


def _can_go_on(tx: MissionTransaction) -> bool:
    """Without a person's answer or a higher budget."""
    if tx.state.status in FINISHED:
        return False
    if any(tx.due(phase, 1) for phase in ("held", "ended", "landing")):
        return True
    if tx.due("queued", 1):
        return not budget.spent(tx.config.limits, tx.state)
    return not tx.due("asking", 1)
