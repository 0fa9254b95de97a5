"""`fleet-rlm worker`: a machine that takes attempts from other machines' missions, through the database alone."""

import hashlib
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress

from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.integrations.git import Git
from fleet_rlm.orchestrator import status
from fleet_rlm.orchestrator.crew import Crew
from fleet_rlm.orchestrator.machine import Machine
from fleet_rlm.orchestrator.models import Models
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.workspace import bundles
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

POLL = 0.5
SHUN = 300
"""Seconds for which a machine leaves alone a mission that it could not work on."""


class _Post:
    """This machine's part in one mission."""

    def __init__(self, helper: "Helper", ledger: Ledger, process: str) -> None:
        machine, self._store = helper.machine, helper.store
        self.mission, self.order, self._taken = ledger.mission, ledger.order, 0
        with ExitStack() as stack:
            folder = stack.enter_context(machine.work_folder())
            self._mirror = Mirror.empty(folder / "mirror.git", self._checkout(machine), self.order.base)
            self.catch_up(ledger.standing.bundles)
            models = Models(machine.settings, self.order, machine.pace)
            models.check()
            site = machine.site(self._store, ledger, process, self._mirror, models, machine.settings.sandbox)
            self.crew = stack.enter_context(closing(Crew(site, ledger.standing, helper.wake, helper.name)))
            self.close = stack.pop_all().close

    def _checkout(self, machine: Machine) -> Repository:
        """Sandboxes need a path to stand at, and installs are kept by it."""
        path = machine.home / "joined" / hashlib.sha256(os.fsencode(self.order.repo)).hexdigest()[:12]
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
            with self._store.read(self.mission) as ledger:
                part = ledger.part(bundle, number)
            if part is None:
                return
            yield part


class Helper:
    def __init__(self, machine: Machine, store: Store, workers: int, say: Callable[[str], None]) -> None:
        self.machine, self.store, self._workers, self._say = machine, store, workers, say
        self.name, self.wake = encodable(socket.gethostname()), threading.Event()
        self._model = Endpoint.of(machine.settings).model
        self._posts: dict[str, _Post] = {}
        self._shunned: dict[str, float] = {}

    def serve(self, stop: threading.Event) -> None:
        """Until `stop` is set. It outlasts a lost database."""
        while not stop.is_set():
            try:
                with self.store.presence(worker=True) as process, closing(self):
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
        with self.store.read(mission) as ledger:
            held, ready, live = ledger.due("held"), ledger.due("queued", 1), status.is_running(ledger)
        standing, post = ledger.standing, self._posts.get(mission)
        if post and (not live or ledger.order != post.order):
            self._leave(mission)
            return
        if not post and live and ready and standing.bundles and ledger.order.portable and not ledger.order.loans:
            if ledger.order.model != self._model:
                raise FleetError(f"It uses {ledger.order.model}, and this machine has {self._model}.")
            post = self._posts[mission] = _Post(self, ledger, process)
            self._say(f"Joined mission {mission}.")
        if post:
            post.crew.reap()
            post.crew.check(standing, held, ledger.now)
            post.catch_up(standing.bundles)
            while ready and sum(len(it.crew) for it in self._posts.values()) < self._workers:
                if not post.crew.hire():
                    break

    def _leave(self, mission: str) -> None:
        if post := self._posts.pop(mission, None):
            post.close()
            self._say(f"Left mission {mission}.")

    def _shun(self, mission: str, cause: str) -> None:
        self._shunned[mission] = time.monotonic() + SHUN
        text = encodable(f"{self.name} leaves mission {mission} to others for {SHUN // 60} minutes. {cause}")
        self._say(text)
        with suppress(FleetError), self.store.edit(mission) as ledger:
            ledger.log(None, Note(text=text))
