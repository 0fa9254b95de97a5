"""`fleet-rlm worker` without Temporal: it takes attempts from other machines' missions, through the database alone."""

import socket
import threading
import time
from contextlib import closing, suppress

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import DatabaseError, DatabaseOutage, FleetError, Outage
from fleet_rlm.domain.events import Note, Notify
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.orchestrator.dispatch.joining_machine import JoinedMission
from fleet_rlm.orchestrator.dispatch.pool import WorkerPool
from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model.endpoint import Endpoint

POLL = 0.5
BACK_OFF = 300
"""Seconds for which a machine leaves alone a mission that it could not work on."""


class RemoteWorker:
    def __init__(self, app: AppContext, store: Store, workers: int, say: Notify) -> None:
        self.app, self.store, self._workers, self._say = app, store, workers, say
        self.name, self.wake = encodable(socket.gethostname()), threading.Event()
        self._model = Endpoint.of(app.settings).model
        self._joined: dict[str, tuple[JoinedMission, WorkerPool]] = {}
        self._backed_off: dict[str, float] = {}

    def serve(self, stop: threading.Event) -> None:
        """Take attempts until `stop` is set. If the database is lost, wait for it."""
        while not stop.is_set():
            try:
                with self.store.process_lease(worker=True) as process, closing(self):
                    self._say(f"{self.name} takes up to {self._workers} attempts at once, with {self._model}.")
                    while not stop.is_set():
                        self._tick(process)
                        self.wake.wait(POLL)
                        self.wake.clear()
            except (FleetError, DatabaseOutage) as error:
                self._say(f"{error} Trying again in 3 s.")
                stop.wait(3)

    def close(self) -> None:
        for mission in list(self._joined):
            self._leave(mission)

    def _tick(self, process: str) -> None:
        running = self.store.ids("running")[::-1]
        now = time.monotonic()
        self._backed_off = {id_: end for id_, end in self._backed_off.items() if id_ in running and now < end}
        for mission in dict.fromkeys(id_ for id_ in (*self._joined, *running) if id_ not in self._backed_off):
            try:
                self._work_on(mission, process)
            except (DatabaseError, DatabaseOutage):
                raise  # A new process lease then frees whatever a write of unknown outcome has left with this one.
            except (FleetError, Outage, OSError) as error:
                is_deleted = mission not in self.store.ids()  # Its id is then free for a mission that we can work on.
                self._leave(mission)
                if not is_deleted:
                    self._back_off(mission, str(error))

    def _work_on(self, mission: str, process: str) -> None:
        with self.store.read(mission) as tx:
            held, ready, live = tx.due("held"), tx.due("queued", 1), status.is_running(tx)
        if mission in self._joined and not (live and self._joined[mission][0].is_current(tx)):
            self._leave(mission)
        if mission not in self._joined:
            if not (live and ready and self._has_a_free_slot() and _is_open_to_join(tx)):
                return
            self._join(tx, process)
        joined, pool = self._joined[mission]
        pool.reap()
        pool.sync(tx.state, held, tx.now)
        while ready and self._has_a_free_slot() and joined.fetch(*tx.state.tips) and pool.start_next(joined.has):
            pass

    def _has_a_free_slot(self) -> bool:
        return sum(len(pool.running) for _, pool in self._joined.values()) < self._workers

    def _join(self, tx: MissionTransaction, process: str) -> None:
        if tx.config.model != self._model:
            raise FleetError(f"It uses {tx.config.model}, and this machine has {self._model}.")
        joined = JoinedMission(self.app, self.store, tx, process)
        pool = WorkerPool(joined.context, ThreadDispatcher(joined.context, self.wake), self.name)
        self._joined[tx.mission] = joined, pool
        joined.context.models.check()
        self._say(f"Joined mission {tx.mission}.")

    def _leave(self, mission: str) -> None:
        if mission in self._joined:
            joined, pool = self._joined.pop(mission)
            pool.dispatcher.close()
            joined.close()
            self._say(f"Left mission {mission}.")

    def _back_off(self, mission: str, cause: str) -> None:
        self._backed_off[mission] = time.monotonic() + BACK_OFF
        text = encodable(f"{self.name} leaves mission {mission} to others for {BACK_OFF // 60} minutes. {cause}")
        self._say(text)
        with suppress(FleetError), self.store.edit(mission) as tx:
            tx.log(None, Note(text=text))


def _is_open_to_join(tx: MissionTransaction) -> bool:
    return bool(tx.state.setup_file) and tx.config.portable and not tx.config.loans
