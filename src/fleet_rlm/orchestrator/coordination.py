"""Keeps a coordinator running for a mission that this process owns, and stores why it stopped."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import (
    BudgetSpent,
    DatabaseError,
    DatabaseOutage,
    FleetError,
    Interrupted,
    Outage,
    Superseded,
)
from fleet_rlm.domain.events import Note, Notify
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.coordinator import Coordinator
from fleet_rlm.orchestrator.dispatch.joining_machine import fetch_context
from fleet_rlm.orchestrator.dispatch.protocol import MakeDispatcher
from fleet_rlm.orchestrator.dispatch.temporal import TemporalJobs
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.mcp.toolset import McpToolset
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.signing import SigningError

_POLL = 0.5


@dataclass
class Coordination:
    app: AppContext
    store: Store
    mission: str
    process: str
    models: Models
    stop: threading.Event
    make_dispatcher: MakeDispatcher
    temporal: TemporalJobs | None
    idle_sandboxes: IdleSandboxes
    will_answer: Callable[[Question], bool]
    warn: Notify
    """Tells the user what cannot be stored as an event, because the database is lost."""
    is_unattended: bool
    """Whether a server or a worker runs it, and not a person's own command."""
    is_standby: bool = False
    """Whether a worker has taken it over. Its attempts then all go through Temporal."""

    def run(self, notes: Sequence[str]) -> None:
        """Return once the mission has ended or waits, or is another process's. Raises `FleetError` for a halt."""
        try:
            try:
                self._run_through_outages(list(notes))
            except Superseded:
                self._follow()
        except Interrupted as pause:
            if self.temporal and self.is_unattended:
                self._hand_over()
            else:
                self._pause(str(pause), whoever_runs_it=bool(self.temporal))
        except BudgetSpent as pause:
            self._pause(str(pause))
        except SigningError as error:
            kept = f"The verified changes are kept, and `fleet-rlm resume {self.mission}` lands them."
            self._pause(encodable(f"{error} {kept}"), halted=True)
        except (Outage, FleetError, OSError) as error:
            with suppress(FleetError):
                self._pause(encodable(str(error)), halted=True)
            raise FleetError(encodable(str(error))) from None
        finally:
            if self.temporal:
                with suppress(FleetError), self.store.read(self.mission) as tx:
                    self.temporal.cancel_others(tx, tx.due("held"))

    def _run_through_outages(self, notes: list[str]) -> None:
        """After a database server's outage, begin again as `resume` would. A failed write may or may not be stored."""
        patience = float("inf") if self.is_unattended else self.app.settings.database_patience
        lost_at: float | None = None
        while True:
            try:
                self._open(notes)
                notes, lost_at = [], None
                while self._coordinate_on_this_base():
                    pass
                return
            except (DatabaseError, DatabaseOutage) as error:
                is_new, lost_at = lost_at is None, lost_at or time.monotonic()
                if not self.store.is_shared or time.monotonic() - lost_at >= patience:
                    raise
                if is_new:
                    self.warn(f"{error} The mission goes on when it is back.")
                if self.stop.wait(_POLL):  # A standby that was frozen is stopped, and has lost its transaction too.
                    raise Interrupted from None

    def _open(self, notes: Sequence[str]) -> None:
        with self.store.edit(self.mission) as tx:
            if tx.state.runner != self.process:
                raise Superseded
            repository = Repository(tx.config.repo)
            schedule.set_mission_status(tx, "running", runner=self.process)
            for note in notes:
                tx.log(None, Note(text=note))
            landing.open_branch(repository, tx)
            tx.update(other_tips=list(filter(repository.find, tx.state.other_tips)))  # The user may have removed one.

    def _coordinate_on_this_base(self) -> bool:
        """Run a coordinator in a new mirror. Return whether the mission goes on, as it does on the base of a sync."""
        app, idle = self.app, self.idle_sandboxes
        with idle.hold(app.work_folder()) as folder:
            with self.store.read(self.mission) as tx:
                config = tx.config
            mirror = Mirror.create(folder / "mirror.git", Repository(config.repo), config.base, *tx.state.tips)
            sandbox, slots, staged = config.sandbox, config.limits.workers, None
            if self.is_standby:  # It uses its own sandbox, and the user's files may be on another machine.
                sandbox, slots, staged = app.settings.sandbox, 0, fetch_context(app, self.store, tx, folder)
            with closing(McpToolset(choice.for_mission(config, app.settings, is_owner=True) if slots else ())) as mcp:
                context = MissionContext(
                    app, self.store, tx, self.process, mirror, self.models, sandbox, idle, mcp, staged
                )
                Coordinator(context, self.stop, self.will_answer, slots, self.temporal).run(self.make_dispatcher)
        with self.store.read(self.mission) as tx:
            return tx.state.runner == self.process

    def _follow(self) -> None:
        """Stay with a mission that a worker has taken over from a person's command, until it ends or waits."""
        while self.temporal and not self.is_unattended:
            with suppress(DatabaseError), self.store.read(self.mission) as tx:
                if tx.state.status != "running":
                    return
            if self.stop.wait(_POLL):
                raise Interrupted

    def _hand_over(self) -> None:
        with self.store.edit(self.mission) as tx:
            if tx.state.runner == self.process:
                tx.update(runner=None)

    def _pause(self, reason: str, *, halted: bool = False, whoever_runs_it: bool = False) -> None:
        with self.store.edit(self.mission) as tx:
            if tx.state.runner == self.process or (whoever_runs_it and tx.state.status == "running"):
                for row in (row for row in tx.due("held") if row.is_dispatched):
                    leases.release(tx, row)
                schedule.set_mission_status(tx, "waiting", reason)
                tx.update(halted=halted)
