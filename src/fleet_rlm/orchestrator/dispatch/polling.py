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
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.integrations.git import Git
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.dispatch.threads import WorkerPool
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.workspace import bundles
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

POLL = 0.5
SHUN = 300
"""Seconds for which a machine leaves alone a mission that it could not work on."""


class _JoinedMission:
    """This machine's part in one mission."""

    def __init__(self, helper: "RemoteWorker", tx: MissionTransaction, process: str) -> None:
        app, self._store = helper.app, helper.store
        self.mission, self.config, self._taken = tx.mission, tx.config, 0
        with ExitStack() as stack:
            folder = stack.enter_context(app.work_folder())
            self._mirror = Mirror.empty(folder / "mirror.git", self._checkout(app), self.config.base)
            self.catch_up(tx.state.bundles)
            models = Models(app.settings, self.config, app.rate_limiter)
            models.check()
            context = MissionContext.open(app, self._store, tx, process, self._mirror, models, app.settings.sandbox)
            self.pool = stack.enter_context(closing(WorkerPool(context, tx.state, helper.wake, helper.name)))
            self.close = stack.pop_all().close

    def _checkout(self, app: AppContext) -> Repository:
        """Sandboxes need a path to stand at, and installs are kept by it."""
        path = app.home / "joined" / hashlib.sha256(os.fsencode(self.config.repo)).hexdigest()[:12]
        if not (path / ".git/HEAD").exists():
            path.mkdir(parents=True, exist_ok=True)
            Git(path)("init", "-q", "--template=")
        return Repository(path)

    def catch_up(self, available: int) -> None:
        for number in range(self._taken, available):
            bundles.take(self._mirror, number, self._parts(number))
            self._taken = number + 1

    def _parts(self, bundle: int) -> Iterator[bytes]:
        for number in itertools.count():
            with self._store.read(self.mission) as tx:
                part = tx.part(bundle, number)
            if part is None:
                return
            yield part


class RemoteWorker:
    def __init__(self, app: AppContext, store: Store, workers: int, say: Callable[[str], None]) -> None:
        self.app, self.store, self._workers, self._say = app, store, workers, say
        self.name, self.wake = encodable(socket.gethostname()), threading.Event()
        self._model = Endpoint.of(app.settings).model
        self._posts: dict[str, _JoinedMission] = {}
        self._shunned: dict[str, float] = {}

    def serve(self, stop: threading.Event) -> None:
        """Until `stop` is set. It outlasts a lost database."""
        while not stop.is_set():
            try:
                with self.store.process_lease(worker=True) as process, closing(self):
                    self._say(f"{self.name} takes up to {self._workers} attempts at once, with {self._model}.")
                    while not stop.is_set():
                        self._round(process)
                        self.wake.wait(POLL)
                        self.wake.clear()
            except FleetError as error:
                self._say(f"{error} Trying again in 3 s.")
                stop.wait(3)

    def close(self) -> None:
        for mission in list(self._posts):
            self._leave(mission)

    def _round(self, process: str) -> None:
        running = self.store.ids("running")[::-1]
        self._shunned = {it: end for it, end in self._shunned.items() if it in running and time.monotonic() < end}
        for mission in dict.fromkeys(it for it in (*self._posts, *running) if it not in self._shunned):
            try:
                self._attend(mission, process)
            except (FleetError, Outage, OSError) as error:
                self._leave(mission)
                self.store.ids("running")  # Raises if the fault is the database's, not the mission's.
                self._shun(mission, str(error))

    def _attend(self, mission: str, process: str) -> None:
        with self.store.read(mission) as tx:
            held, ready, live = tx.due("held"), tx.due("queued", 1), status.is_running(tx)
        mission_state, post = tx.state, self._posts.get(mission)
        if post and (not live or tx.config != post.config):
            self._leave(mission)
            return
        if not post and live and ready and mission_state.bundles and tx.config.portable and not tx.config.loans:
            if tx.config.model != self._model:
                raise FleetError(f"It uses {tx.config.model}, and this machine has {self._model}.")
            post = self._posts[mission] = _JoinedMission(self, tx, process)
            self._say(f"Joined mission {mission}.")
        if post:
            post.pool.reap()
            post.pool.check(mission_state, held, tx.now)
            post.catch_up(mission_state.bundles)
            while ready and sum(len(it.pool) for it in self._posts.values()) < self._workers:
                if not post.pool.start_next():
                    break

    def _leave(self, mission: str) -> None:
        if post := self._posts.pop(mission, None):
            post.close()
            self._say(f"Left mission {mission}.")

    def _shun(self, mission: str, cause: str) -> None:
        self._shunned[mission] = time.monotonic() + SHUN
        text = encodable(f"{self.name} leaves mission {mission} to others for {SHUN // 60} minutes. {cause}")
        self._say(text)
        with suppress(FleetError), self.store.edit(mission) as tx:
            tx.log(None, Note(text=text))
