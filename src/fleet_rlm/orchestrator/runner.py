"""Runs one mission in this process, and leaves it ended or in a state from which `resume` goes on."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import BudgetSpent, ConflictError, FleetError, Interrupted, Outage, Superseded
from fleet_rlm.domain.events import Listener, Note
from fleet_rlm.domain.feature import ROUND_SKILL
from fleet_rlm.domain.mission import FINISHED, Asker, MissionConfig, PlanAttachments, Question, branch_of
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.formats.features import Plan
from fleet_rlm.orchestrator import controls, notifications, schedule
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.controls import Control
from fleet_rlm.orchestrator.coordinator import Coordinator
from fleet_rlm.orchestrator.dispatch.protocol import MakeDispatcher
from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.review import scheduling
from fleet_rlm.orchestrator.start import preflight
from fleet_rlm.orchestrator.views import status
from fleet_rlm.runtime.agent.tracing import traced
from fleet_rlm.runtime.model import recording, resolve
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.signing import SigningError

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
    _last_event: int = 0
    _postponed: set[str] = field(default_factory=set)

    def start(self, config: MissionConfig, plan: Plan, remote: Remote | None) -> None:
        """Store a new mission and run it. On `KeyboardInterrupt` or `FleetError`, it is left waiting."""
        store, mission, repository = self.store, self.mission, Repository(config.repo)
        if mission in store.ids():
            raise ConflictError(
                f"The id {mission} is in use. Choose another --id, or see `fleet-rlm status {mission}`."
            )
        notes = preflight.check(self.app, repository, mission, config, plan)
        skills = {feature.skill_name or config.skill for feature in plan.features if not feature.closed_as}
        config = config.replace(has_rounds=ROUND_SKILL in skills)
        models = self._models(config, new_model=True)
        models.check()
        with store.process_lease() as process:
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
        with self.store.process_lease() as process:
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
                models = None if tx.state.status in FINISHED else self._take_over(tx, process, new_model)
            try:
                if models:
                    self._run_and_notify(process, models)
            except FleetError as error:
                raise self._resumable(error) from None
        if not models:
            self._deliver_events()
        if models or push:
            self._push(None)

    def _take_over(self, tx: MissionTransaction, process: str, new_model: bool) -> resolve.Models:
        Repository.at(tx.config.repo)  # It raises if the repository is gone.
        models = self._models(tx.config, new_model=new_model)
        tx.config = models.config
        if tx.config.review == "off":
            scheduling.cancel_reviews(tx)
        if new_model or tx.due("queued", 1):
            models.check()
        tx.update(status="running", reason=None, runner=process)
        return models

    def _models(self, config: MissionConfig, *, new_model: bool) -> resolve.Models:
        """Fix the mission's models. Their `config` is the one to store, and also says where the mission can run."""
        config, settings = resolve.pin(config, self.app.settings, overridden=new_model)
        portable = self.store.is_shared and not (
            config.replay or config.context or config.loans or config.has_rounds or config.has_own_lm or self.app.tools
        )
        if not config.limits.workers and not portable:
            raise FleetError(
                "--workers 0 leaves all work to other machines, which need FLEET_RLM_DATABASE_URL and can use no "
                "recording, --context, --copy, --env, refactoring project, or tools or LM of a program's own. Give at "
                "least 1."
            )
        config = config.replace(portable=portable, served=self.served)
        return resolve.Models(settings, config, self.app.rate_limiter, self.wrap_model)

    def _run_and_notify(self, process: str, models: resolve.Models, notes: Sequence[str] = ()) -> None:
        with notifications.notifying(self.app.settings.notify if self.notifies else None, self.store, self.mission):
            self._run(process, models, notes)
        self._deliver_events()  # One may say that a notification has failed.

    def _run(self, process: str, models: resolve.Models, notes: Sequence[str] = ()) -> None:
        """Coordinate in a new thread, and call the listener and the asker in this one, so that they hold up no worker.

        Ctrl-C lets the workers reach a safe point. A second one does not wait.
        """
        if self.started:
            self.started.set_result(None)
        future = in_background(lambda: traced(self.mission, lambda: self._coordinate(process, models, notes)))
        try:
            while not wait([future], 0.1).done:
                with suppress(FleetError):  # A lost database stops the coordinator too, which reports it.
                    self._deliver_events()
                    if self.asker:
                        self._ask(self.asker, future)
        finally:
            self.stop.set()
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

    def _coordinate(self, process: str, models: resolve.Models, notes: Sequence[str]) -> None:
        try:
            if not models.config.limits.workers and not self.store.has_workers():
                notes = [*notes, f"No work starts until a `fleet-rlm worker` with {models.config.model} joins."]
            self._open(process, notes)
            while self._coordinate_on_this_base(process, models):
                pass
        except Superseded:
            pass
        except (BudgetSpent, Interrupted) as pause:
            self._pause(process, str(pause))
        except SigningError as error:
            kept = f"The verified changes are kept, and `fleet-rlm resume {self.mission}` lands them."
            self._pause(process, encodable(f"{error} {kept}"), halted=True)
        except (Outage, FleetError, OSError) as error:
            with suppress(FleetError):
                self._pause(process, encodable(str(error)), halted=True)
            raise FleetError(encodable(str(error))) from None

    def _open(self, process: str, notes: Sequence[str]) -> None:
        with self.store.edit(self.mission) as tx:
            if tx.state.runner != process:
                raise Superseded
            repository = Repository(tx.config.repo)
            schedule.set_mission_status(tx, "running", runner=process)
            for note in notes:
                tx.log(None, Note(text=note))
            landing.open_branch(repository, tx)
            tx.update(other_tips=list(filter(repository.find, tx.state.other_tips)))  # The user may have removed one.

    def _coordinate_on_this_base(self, process: str, models: resolve.Models) -> bool:
        """Run a coordinator in a new mirror. Return whether the mission goes on, as it does on the base of a sync."""
        with self.idle_sandboxes.hold(self.app.work_folder()) as folder:
            with self.store.read(self.mission) as tx:
                config, commits = tx.config, (tx.config.base, tx.state.tip, *tx.state.other_tips)
            mirror = Mirror.create(folder / "mirror.git", Repository(config.repo), *commits)
            context = MissionContext(
                self.app, self.store, tx, process, mirror, models, config.sandbox, self.idle_sandboxes
            )
            Coordinator(context, self.stop, self._will_ask).run(self.make_dispatcher)
        with self.store.read(self.mission) as tx:
            return tx.state.runner == process

    def _pause(self, process: str, reason: str, *, halted: bool = False) -> None:
        with self.store.edit(self.mission) as tx:
            if tx.state.runner == process:
                schedule.set_mission_status(tx, "waiting", reason)
                tx.update(halted=halted)

    def _deliver_events(self) -> None:
        if self.listener:
            for event in status.events(self.store, self.mission, self._last_event):
                self._last_event = event.id
                self.listener(event)

    def _will_ask(self, question: Question) -> bool:
        return bool(self.asker) and question.id not in self._postponed

    def _ask(self, asker: Asker, future: Future[None]) -> None:
        def open_questions() -> list[Question]:
            with self.store.read(self.mission) as tx:
                return [row.question for row in tx.due("asking") if row.question]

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
        if not (config.url and config.push) or state.tip == config.base or state.status == "cancelled":
            return
        with self.store.edit(self.mission) as tx:
            tx.update(pushed=True)
        try:
            (remote or self.app.remote_of(config)).push(Repository(config.repo), branch_of(self.mission))
        except FleetError as error:
            again = f"fleet-rlm resume {self.mission} --push"
            raise FleetError(f"{error}\nThe branch is safe in {config.repo}, and `{again}` tries again.") from None
        with self.store.edit(self.mission) as tx:
            tx.log(None, Note(text=f"Pushed {branch_of(self.mission)} to {config.url}."))
        self._deliver_events()

    def _resumable(self, error: FleetError) -> FleetError:
        return FleetError(f"{error}{KEPT} `fleet-rlm resume {self.mission}` goes on.")
