"""Runs one mission in this process, and leaves it ended or in a state from which `resume` goes on."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import (
    ConflictError,
    DatabaseError,
    FleetError,
    Interrupted,
)
from fleet_rlm.domain.events import Event, Listener, Note
from fleet_rlm.domain.feature import ROUND_SKILL
from fleet_rlm.domain.jobs import JobQueues
from fleet_rlm.domain.mission import FINISHED, Asker, MissionConfig, PlanAttachments, Question, branch_of
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator import controls, notifications, schedule
from fleet_rlm.orchestrator.controls import Control
from fleet_rlm.orchestrator.coordination import Coordination
from fleet_rlm.orchestrator.dispatch.joining_machine import adopt_clone
from fleet_rlm.orchestrator.dispatch.protocol import MakeDispatcher
from fleet_rlm.orchestrator.dispatch.temporal import TemporalJobs
from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.review import scheduling
from fleet_rlm.orchestrator.start import preflight
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.agent.tracing import traced
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.model import recording, resolve
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.workspace import signing
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository

_NOT_SENT = "can use no recording, --copy, --env, sign-in, refactoring project, or tools or LM of a program's own"
KEPT = "\nThe work so far is kept:"


@dataclass
class MissionRunner:
    app: AppContext
    store: Store
    mission: str
    listener: Listener | None
    asker: Asker | None
    served: bool = False
    started: Future[None] | None = None
    """For a run in the background. It is done once the mission is stored as ours, and then nothing is discarded."""
    wrap_model: Callable[[Model], Model] = lambda model: model
    """Wraps the model, and so sees every call of it."""
    make_dispatcher: MakeDispatcher = ThreadDispatcher
    stop: threading.Event = field(default_factory=threading.Event)
    notifies: bool = True
    """Whether the user is told of questions, halts and the end."""
    idle_sandboxes: IdleSandboxes = field(default_factory=IdleSandboxes)
    """They are closed when a run in the foreground ends. In the background, the next run may take them over."""
    queues: JobQueues | None = None
    """The connection to Temporal. Without one, a run makes its own if the settings name a server."""
    _warnings: list[str] = field(default_factory=list)
    _last_event: int = 0
    _postponed: set[str] = field(default_factory=set)

    def start(self, config: MissionConfig, plan: Plan, remote: Remote | None) -> None:
        """Store a new mission and run it. On `KeyboardInterrupt` or `FleetError`, it is left waiting."""
        store, mission, repository = self.store, self.mission, Repository(config.repo)
        if store.is_in_use(mission):
            raise ConflictError(
                f"The id {mission} is in use. Choose another --id, or see `fleet-rlm status {mission}`."
            )
        notes = preflight.check(self.app, repository, mission, config, plan)
        skills = {feature.skill_name or config.skill for feature in plan.features if not feature.closed_as}
        config = config.replace(has_rounds=ROUND_SKILL in skills)
        models = self._models(config, new_model=True)
        models.check()
        with self._process() as process:
            store.create(
                mission,
                models.config,
                MissionState(tip=config.base, runner=process),
                schedule.build_graph(plan.features),
                PlanAttachments(contract=plan.contract, factory_files=dict(plan.factory_files)),
            )
            try:
                self._run_and_notify(process, models, [*plan.warnings, *notes])
            except FleetError as error:
                if self.started or not self._discard(repository):
                    raise self._resumable(error) from None
                raise
        self._push(remote)

    def resume(
        self, limits: Mapping[str, float | None], *, push: bool, new_model: bool, first: Control | None = None
    ) -> None:
        """Take the mission over and run it. `first` changes it in the same transaction, so no other process can."""
        with self._process() as process:
            with self.store.edit(self.mission) as tx:
                if status.is_running(tx):
                    raise ConflictError(
                        f"Another process is running mission {self.mission}. Watch it with `fleet-rlm log "
                        f"{self.mission} --follow`, or stop it with Ctrl-C."
                    )
                if push and not tx.config.url:
                    raise FleetError(f"--push is for a mission on a URL. The branch is already in {tx.config.repo}.")
                self._last_event, tx.config = tx.last_event, tx.config.replace(push=tx.config.push or push)
                controls.finish_cancellations(tx)
                if first:
                    first(tx)
                if tx.state.status != "cancelled":
                    controls.raise_limits(tx, tx.config.limits.with_changes(limits))
                if tx.state.status in FINISHED:
                    landing.restore_branch(Repository(tx.config.repo), tx)
                models = None if tx.state.status in FINISHED else self._own(tx, process, new_model)
            try:
                if models:
                    self._run_and_notify(process, models)
            except FleetError as error:
                raise self._resumable(error) from None
        if not models:
            self._deliver_events()
        if models or push:
            self._push(None)

    def take_over(self, machine: str) -> None:
        """Go on, on a worker, with a running mission whose coordinator is lost. Its config stays as it is."""
        adopt_clone(self.app, self.store, self.mission)
        with self._process() as process:
            with self.store.edit(self.mission) as tx:
                if tx.state.status != "running" or status.is_running(tx):
                    return
                Repository.at(tx.config.repo)  # It raises if the repository is not on this machine.
                tx.update(runner=process)
            models = resolve.Models(self.app.settings, tx.config, self.app.rate_limiter)
            self._run_and_notify(process, models, [f"{machine} has taken over as the coordinator."], is_standby=True)
        with self.store.read(self.mission) as now:
            is_ours = now.config.repo == tx.config.repo and now.state.reason != str(Interrupted())
        if is_ours:
            self._push(None)

    def _own(self, tx: MissionTransaction, process: str, new_model: bool) -> resolve.Models:
        Repository.at(tx.config.repo)  # It raises if the repository is gone.
        models = self._models(tx.config, new_model=new_model)
        tx.config = models.config
        if tx.config.review == "off":
            scheduling.cancel_reviews(tx)
        if new_model or tx.due("queued", 1):
            models.check()
        # No machine joins until the files are shared anew, since the user may have changed them meanwhile.
        tx.update(status="running", reason=None, runner=process, setup_file=None)
        return models

    def _models(self, config: MissionConfig, *, new_model: bool) -> resolve.Models:
        """Fix the mission's models. Their `config` is the one to store, and also says where the mission can run."""
        config, settings = resolve.pin(config, self.app.settings, overridden=new_model)
        config = choice.pin(config, self.app.settings, served=self.served)
        portable = self.store.is_shared and not (
            config.replay or config.loans or config.has_rounds or config.has_own_lm or self.app.tools
        )
        portable = portable and not settings.signs_in(config.agent)
        if not config.limits.workers and not portable:
            raise FleetError(
                "--workers 0 leaves all work to other machines, which need FLEET_RLM_DATABASE_URL and "
                f"{_NOT_SENT}. Give at least 1."
            )
        config = config.replace(portable=portable, served=self.served, supervised=False)
        if portable and self.app.settings.temporal_address:
            repository = Repository(config.repo)
            home = None if config.url and not signing.is_on(repository) else self.app.home_id
            identity = config.identity or repository.identity()
            config = config.replace(supervised=True, coordinator_home=home, identity=identity)
        return resolve.Models(settings, config, self.app.rate_limiter, self.wrap_model, is_patient=self.served)

    def _run_and_notify(
        self, process: str, models: resolve.Models, notes: Sequence[str] = (), *, is_standby: bool = False
    ) -> None:
        with notifications.notifying(self.app.settings.notify if self.notifies else None, self.store, self.mission):
            self._run(process, models, notes, is_standby=is_standby)
        self._deliver_events()  # One may say that a notification has failed.
        if models.config.supervised and not (is_standby or self.stop.is_set()):
            with self.store.read(self.mission) as tx:
                has_moved = tx.config.repo != models.config.repo
            if has_moved:  # A worker has ended it, in a clone of its own.
                adopt_clone(self.app, self.store, self.mission)

    def _run(self, process: str, models: resolve.Models, notes: Sequence[str], *, is_standby: bool) -> None:
        """Coordinate in a new thread, and call the listener and the asker in this one, so that they hold up no worker.

        Ctrl-C lets the workers reach a safe point. A second one does not wait.
        """
        if self.started:
            self.started.set_result(None)
        with suppress(DatabaseError):
            notes = [*notes, *self._notes_on_machines(models.config)]
        coordinate = partial(self._coordinate, process, models, notes, is_standby=is_standby)
        future = in_background(lambda: traced(self.mission, coordinate))
        try:
            while not wait([future], 0.1).done:
                with suppress(FleetError):  # The coordinator meets a lost database too, and reports it.
                    self._deliver_events()
                    if self.asker:
                        self._ask(self.asker, future)
        except BaseException:
            self.stop.set()
            raise
        finally:
            wait([future])
            if not self.started:
                self.idle_sandboxes.close()
            with suppress(FleetError) if future.exception() else nullcontext():  # The database may be what failed.
                self._deliver_events()
                with self.store.edit(self.mission) as tx:
                    controls.finish_cancellations(tx)
                with self.store.read(self.mission) as tx:
                    recording.write_recording(tx)
        future.result()

    def _coordinate(self, process: str, models: resolve.Models, notes: Sequence[str], *, is_standby: bool) -> None:
        Coordination(
            self.app,
            self.store,
            self.mission,
            process,
            models,
            self.stop,
            self.make_dispatcher,
            TemporalJobs(self.queues, self.store) if self.queues and models.config.supervised else None,
            self.idle_sandboxes,
            self._will_ask,
            self._warnings.append,
            is_unattended=self.served or is_standby,
            is_standby=is_standby,
        ).run(notes)

    def _notes_on_machines(self, config: MissionConfig) -> list[str]:
        if self.queues and not config.portable:
            return [f"Only this process works on the mission, without Temporal, since other machines {_NOT_SENT}."]
        if not config.limits.workers and not self.store.has_workers():
            return [f"No work starts until a `fleet-rlm worker` with {config.model} joins."]
        return []

    @contextmanager
    def _process(self) -> Iterator[str]:
        """Connect to Temporal if the settings name it, and yield this process's id in the store."""
        with ExitStack() as stack:
            if self.app.settings.temporal_address and not self.queues:
                self.queues = stack.enter_context(closing(self.app.job_queues()))
            yield stack.enter_context(self.store.process_lease())

    def _deliver_events(self) -> None:
        if self.listener:
            while self._warnings:  # They are in no log, so they repeat the id of the event before.
                note, now = Note(text=encodable(self._warnings.pop(0))), datetime.now(UTC)
                self.listener(Event(id=self._last_event, time=now, mission=self.mission, feature=None, data=note))
            for event in status.events(self.store, self.mission, self._last_event):
                self._last_event = event.id
                self.listener(event)

    def _will_ask(self, question: Question) -> bool:
        return bool(self.asker) and question.id not in self._postponed

    def _ask(self, asker: Asker, future: Future[None]) -> None:
        def open_questions() -> list[Question]:
            with self.store.read(self.mission) as tx:
                return schedule.open_questions(tx)

        if not (waiting := list(filter(self._will_ask, open_questions()))):
            return
        question = min(waiting, key=lambda question: int(question.id))
        self._deliver_events()
        text = asker(question, lambda: not future.done() and question in open_questions())
        if text and text.strip():
            with self.store.edit(self.mission) as tx:
                try:
                    controls.answer(tx, text, question.id)
                except FleetError as refusal:  # It is then asked again.
                    tx.log(question.feature, Note(text=encodable(str(refusal))))
        else:
            self._postponed.add(question.id)

    def _discard(self, repository: Repository) -> bool:
        """Delete a mission that has spent nothing, so that the same command works once the cause is mended.

        A mission whose branch the user has committed on, or has checked out, is kept. Returns whether it is gone.
        """
        with suppress(FleetError):
            with self.store.read(self.mission) as tx:
                if tx.state.steps or tx.state.tip != tx.config.base:
                    return False
            if not landing.remove_unused_branch(repository, self.mission, tx.config.base):
                return False
            self.store.delete(self.mission)
            return True
        return False

    def _push(self, remote: Remote | None) -> None:
        with self.store.read(self.mission) as tx:
            config, state = tx.config, tx.state
        if not (config.url and config.push) or state.tip == config.base or state.status in ("running", "cancelled"):
            return
        with self.store.edit(self.mission) as tx:
            tx.update(pushed=True)
        try:
            push = partial(
                (remote or self.app.remote_of(config)).push, Repository(config.repo), branch_of(self.mission)
            )
            try:
                push()
            except FleetError:
                if not config.supervised:
                    raise
                push()  # A worker that took over and the command that followed it may both have pushed at once.
        except FleetError as error:
            again = f"fleet-rlm resume {self.mission} --push"
            raise FleetError(f"{error}\nThe branch is safe in {config.repo}, and `{again}` tries again.") from None
        with self.store.edit(self.mission) as tx:
            tx.log(None, Note(text=f"Pushed {branch_of(self.mission)} to {config.url}."))
        self._deliver_events()

    def _resumable(self, error: FleetError) -> FleetError:
        return FleetError(f"{error}{KEPT} `fleet-rlm resume {self.mission}` goes on.")
