"""`fleet-rlm worker`: a machine that takes attempts from other machines' missions, through the database alone."""

import hashlib
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.events import Note, Notify
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.integrations.git import Git
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.dispatch.pool import WorkerPool
from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.workspace import bundles
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

POLL = 0.5
BACK_OFF = 300
"""Seconds for which a machine leaves alone a mission that it could not work on."""


def serve(
    app: AppContext, get_store: Callable[[], Store], workers: int, stop: threading.Event, on_note: Notify
) -> None:
    """Work on the missions in the shared database, until `stop` is set or Ctrl-C is pressed."""
    if not app.settings.database_url:
        raise FleetError("A worker joins through PostgreSQL. Set FLEET_RLM_DATABASE_URL to the missions' database.")
    if Limits().with_changes({"workers": workers}).workers < 1:
        raise FleetError("A worker with no slot would do nothing. Give --workers at least 1.")
    worker = RemoteWorker(app, get_store(), workers, on_note)
    interruptibly(lambda: worker.serve(stop), stop)


class _JoinedMission:
    """This machine's part in one mission."""

    def __init__(self, worker: "RemoteWorker", tx: MissionTransaction, process: str) -> None:
        app, self._store = worker.app, worker.store
        self.mission, self.config, self._unpacked = tx.mission, tx.config, 0
        with ExitStack() as stack:
            folder = stack.enter_context(app.work_folder())
            self._mirror = Mirror.empty(folder / "mirror.git", self._checkout(app), self.config.base)
            self.catch_up(tx.state.bundles)
            models = Models(app.settings, self.config, app.rate_limiter)
            models.check()
            idle = stack.enter_context(closing(IdleSandboxes()))
            context = MissionContext(app, self._store, tx, process, self._mirror, models, app.settings.sandbox, idle)
            self.pool = WorkerPool(context, ThreadDispatcher(context, worker.wake), worker.name)
            stack.callback(self.pool.dispatcher.close)
            self.close = stack.pop_all().close

    def _checkout(self, app: AppContext) -> Repository:
        """Return an empty stand-in for the user's checkout, whose path places sandboxes and names installs."""
        path = app.home / "joined" / hashlib.sha256(os.fsencode(self.config.repo)).hexdigest()[:12]
        if not (path / ".git/HEAD").exists():
            path.mkdir(parents=True, exist_ok=True)
            Git(path)("init", "-q", "--template=")
        return Repository(path)

    def catch_up(self, available: int) -> None:
        for number in range(self._unpacked, available):
            bundles.unpack(self._mirror, number, self._parts(number))
            self._unpacked = number + 1

    def _parts(self, bundle: int) -> Iterator[bytes]:
        for number in itertools.count():
            with self._store.read(self.mission) as tx:
                part = tx.part(bundle, number)
            if part is None:
                return
            yield part


class RemoteWorker:
    def __init__(self, app: AppContext, store: Store, workers: int, say: Notify) -> None:
        self.app, self.store, self._workers, self._say = app, store, workers, say
        self.name, self.wake = encodable(socket.gethostname()), threading.Event()
        self._model = Endpoint.of(app.settings).model
        self._joined: dict[str, _JoinedMission] = {}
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
            except FleetError as error:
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
            except (FleetError, Outage, OSError) as error:
                self._leave(mission)
                self.store.ids("running")  # Raises if the fault is the database's, not the mission's.
                self._back_off(mission, str(error))

    def _work_on(self, mission: str, process: str) -> None:
        with self.store.read(mission) as tx:
            held, ready, live = tx.due("held"), tx.due("queued", 1), status.is_running(tx)
        state, joined = tx.state, self._joined.get(mission)
        if joined and (not live or tx.config != joined.config):
            self._leave(mission)
            return
        if not joined and live and ready and state.bundles and tx.config.portable and not tx.config.loans:
            if tx.config.model != self._model:
                raise FleetError(f"It uses {tx.config.model}, and this machine has {self._model}.")
            joined = self._joined[mission] = _JoinedMission(self, tx, process)
            self._say(f"Joined mission {mission}.")
        if joined:
            joined.pool.reap()
            joined.pool.sync(state, held, tx.now)
            joined.catch_up(state.bundles)
            while ready and sum(len(other.pool.running) for other in self._joined.values()) < self._workers:
                if not joined.pool.start_next():
                    break

    def _leave(self, mission: str) -> None:
        if joined := self._joined.pop(mission, None):
            joined.close()
            self._say(f"Left mission {mission}.")

    def _back_off(self, mission: str, cause: str) -> None:
        self._backed_off[mission] = time.monotonic() + BACK_OFF
        text = encodable(f"{self.name} leaves mission {mission} to others for {BACK_OFF // 60} minutes. {cause}")
        self._say(text)
        with suppress(FleetError), self.store.edit(mission) as tx:
            tx.log(None, Note(text=text))
